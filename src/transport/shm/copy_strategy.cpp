#include "transport/shm/copy_strategy.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "data/bulk_copy.h"
#include "transport/shm/ring.h"

namespace troupe::shm {
namespace {

// The string move takes a while to start, which counts for more in a sample than in a fragment.
// Nor does a sample show that ordinary stores slow down once the first cache is full.
constexpr float allowance_over_non_temporal = 1.25;
constexpr float allowance_over_ordinary = 2.5;

void copy_in(CopyStrategy::Way way, std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::array copies{copy_many_bytes, stream_bytes, overwrite_lines};
  copies[way](to, from, bytes);
}

}  // namespace

void CopyStrategy::fill_by(Way way, std::byte* to, const Buffer& part) {
  alignas(line_bytes) std::array<std::byte, 4096> packed;
  // Part of a line cannot be streamed, and a short payload would notice the wait for it.
  const bool needs_padding =
      way == non_temporal && part.size() % line_bytes != 0 && part.size() < packed.size();
  if (part.is_host_contiguous() && !needs_padding)
    return copy_in(way, to, part.data(), part.size());
  if (part.device_memory() != nullptr) return part.read(0, {to, part.size()});
  // Short stores straight into the area would wait for its lines a few at a time.
  for (std::size_t done = 0; done < part.size(); done += packed.size()) {
    const std::size_t bytes = std::min(packed.size(), part.size() - done);
    part.read(done, std::span(packed).first(bytes));
    const std::size_t padding = needs_padding ? -bytes % line_bytes : 0;
    std::fill_n(packed.data() + bytes, padding, std::byte{});
    copy_in(way, to + done, packed.data(), bytes + padding);
  }
}

void CopyStrategy::fill_sample(Way way, std::byte* sample, const Buffer& part, std::size_t bytes) {
  if (part.device_memory() != nullptr) return fill(sample, 0, part);
  // Packed first, so that only the stores are timed.
  alignas(line_bytes) std::array<std::byte, bounce_sample_bytes> packed;
  const std::size_t done = std::min(bytes, part.size());
  part.read(0, std::span(packed).first(done));
  std::fill_n(packed.data() + done, bytes - done, std::byte{});

  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto start = std::chrono::steady_clock::now();
  copy_in(way, sample, packed.data(), bytes);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  note(way, std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count());
  if (done < part.size()) fill(sample, done, part.slice(done, part.size() - done));
}

void CopyStrategy::note(Way way, float seconds) {
  std::shift_right(timings_[way].begin(), timings_[way].end(), 1);
  timings_[way].front() = seconds;
  best_ = is_reader_far() ? non_temporal : ordinary;
  const float allowance = best_ == ordinary ? allowance_over_ordinary : allowance_over_non_temporal;
  if (time_of(string_move) < allowance * time_of(best_)) best_ = string_move;
}

}  // namespace troupe::shm
