// The CPU's string move overwrites cache lines without reading them, so it can beat a vector loop
// by a third. But some CPUs take ten times as long over it, above all when the destination is just
// past the source within a page. So the two ways are timed once, in that case and in the usual one.
#include "data/bulk_copy.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <new>

namespace troupe {
namespace {

using Copy = void (*)(std::byte* to, const std::byte* from, std::size_t bytes);

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t line_bytes = 64;

void move_string(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(to) % line_bytes;
  copy_bytes(to, from, head);
  to += head;
  from += head;
  bytes -= head;
#ifdef __x86_64__
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
#else
  std::memcpy(to, from, bytes);
#endif
}

// For a destination that is `lead` bytes past its source within a page.
Copy quicker_way(std::size_t lead) {
  constexpr std::size_t bytes = 2 * least_bulk_bytes;
  const std::unique_ptr<std::byte[]> room(new (std::nothrow) std::byte[2 * bytes + lead]());
  if (!room) return copy_many_bytes;
  const auto best_time = [&](Copy copy) {
    using Clock = std::chrono::steady_clock;
    auto best = Clock::duration::max();
    for (int turn = 0; turn < 8; ++turn) {
      const auto start = Clock::now();
      copy(&room[bytes + lead], room.get(), bytes);
      best = std::min(best, Clock::now() - start);
    }
    return best;
  };
  return best_time(move_string) < best_time(copy_many_bytes) ? move_string : copy_many_bytes;
}

}  // namespace

void copy_in_bulk(std::byte* to, const std::byte* from, std::size_t bytes) {
  static const Copy usually = quicker_way(page_bytes / 2 + 16);
  static const Copy when_close = quicker_way(16);
  const std::size_t lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % page_bytes;
  (lead > 0 && lead < line_bytes ? when_close : usually)(to, from, bytes);
}

}  // namespace troupe
