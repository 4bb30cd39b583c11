#include "transport/shm/slot_filler.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "transport/shm/ring.h"

namespace troupe::shm {
namespace {

constexpr std::size_t sample_bytes = 4096;

void copy_in(SlotFiller::Way way, std::byte* to, const std::byte* from, std::size_t bytes) {
  (way == SlotFiller::streaming ? stream_bytes : copy_many_bytes)(to, from, bytes);
}

}  // namespace

void SlotFiller::fill(std::byte* slots, std::size_t offset, const Buffer& part) {
  std::byte* to = slots + offset;
  if (part.foreign_memory() != nullptr) return part.read(0, {to, part.size()});
  alignas(line_bytes) std::array<std::byte, sample_bytes> packed;
  std::size_t done = 0;

  if ((offset == 0 || offset == slot_bytes) && part.size() >= sample_bytes) {
    const Way way = offset == 0 ? ordinary : streaming;
    part.read(0, packed);  // So that only the stores are timed.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const auto start = std::chrono::steady_clock::now();
    copy_in(way, to, packed.data(), sample_bytes);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    note(way, std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count());
    done = sample_bytes;
  }

  if (part.is_plain()) return copy_in(best_, to + done, part.data() + done, part.size() - done);
  // Short stores straight into the slot would wait for its lines a few at a time.
  for (; done < part.size(); done += packed.size()) {
    const std::size_t bytes = std::min(packed.size(), part.size() - done);
    part.read(done, std::span(packed).first(bytes));
    copy_in(best_, to + done, packed.data(), bytes);
  }
}

void SlotFiller::note(Way way, float seconds) {
  std::shift_right(timings_[way].begin(), timings_[way].end(), 1);
  timings_[way].front() = seconds;
  // A timing errs only upwards, so the least of the last few counts.
  best_ = std::ranges::min(timings_[ordinary]) > std::ranges::min(timings_[streaming]) ? streaming
                                                                                       : ordinary;
}

}  // namespace troupe::shm
