#include "transport/shm/copy_strategy.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "transport/shm/ring.h"

namespace troupe::shm {
namespace {

void copy_in(CopyStrategy::Way way, std::byte* to, const std::byte* from, std::size_t bytes) {
  (way == CopyStrategy::non_temporal ? stream_bytes : copy_many_bytes)(to, from, bytes);
}

}  // namespace

void CopyStrategy::fill(std::byte* area, std::size_t offset, const Buffer& part) const {
  std::byte* to = area + offset;
  alignas(line_bytes) std::array<std::byte, 4096> packed;
  // Part of a line cannot be streamed, and a short payload would notice the wait for it.
  const bool needs_padding =
      best_ == non_temporal && part.size() % line_bytes != 0 && part.size() < packed.size();
  if (part.is_host_contiguous() && !needs_padding)
    return copy_in(best_, to, part.data(), part.size());
  if (part.device_memory() != nullptr) return part.read(0, {to, part.size()});
  // Short stores straight into the area would wait for its lines a few at a time.
  for (std::size_t done = 0; done < part.size(); done += packed.size()) {
    const std::size_t bytes = std::min(packed.size(), part.size() - done);
    part.read(done, std::span(packed).first(bytes));
    const std::size_t padding = needs_padding ? -bytes % line_bytes : 0;
    std::fill_n(packed.data() + bytes, padding, std::byte{});
    copy_in(best_, to + done, packed.data(), bytes + padding);
  }
}

void CopyStrategy::fill_sample(std::byte* area, std::size_t offset, const Buffer& part,
                               std::size_t bytes) {
  if (part.device_memory() != nullptr) return fill(area, offset, part);
  // Packed first, so that only the stores are timed.
  alignas(line_bytes) std::array<std::byte, std::max(bounce_sample_bytes, eager_sample_bytes)>
      packed;
  const std::size_t done = std::min(bytes, part.size());
  part.read(0, std::span(packed).first(done));
  std::fill_n(packed.data() + done, bytes - done, std::byte{});

  const Way way = offset == 0 ? ordinary : non_temporal;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto start = std::chrono::steady_clock::now();
  copy_in(way, area + offset, packed.data(), bytes);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  note(way, std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count());
  fill(area, offset + done, part.slice(done, part.size() - done));
}

void CopyStrategy::note(Way way, float seconds) {
  std::shift_right(timings_[way].begin(), timings_[way].end(), 1);
  timings_[way].front() = seconds;
  // Noise only makes a timing longer, so use the shortest of the last few.
  best_ = std::ranges::min(timings_[ordinary]) > margin_ * std::ranges::min(timings_[non_temporal])
              ? non_temporal
              : ordinary;
}

}  // namespace troupe::shm
