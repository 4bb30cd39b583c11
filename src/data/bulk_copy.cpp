// The CPU's string move overwrites cache lines without reading them, so it can beat a vector loop
// by a third. But some CPUs take ten times as long over it, above all when the destination is just
// past the source within a page. So the two ways are timed once, in that case and in the usual one.
#include "data/bulk_copy.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <memory>
#include <new>

namespace troupe {
namespace {

using Copy = void (*)(std::byte* to, const std::byte* from, std::size_t bytes);

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t line_bytes = 64;

void move_string(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t head = std::min(-reinterpret_cast<std::uintptr_t>(to) % line_bytes, bytes);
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

// The string move's time over the vector loop's, for a destination that is `lead` bytes past its
// source within a page.
double measure_string_move(std::size_t lead) {
  constexpr std::size_t bytes = 2 * least_bulk_bytes;
  const std::unique_ptr<std::byte[]> room(new (std::nothrow) std::byte[2 * bytes + lead]());
  if (!room) return std::numeric_limits<double>::infinity();
  const auto best_time = [&](Copy copy) {
    using Clock = std::chrono::steady_clock;
    auto best = Clock::duration::max();
    for (int turn = 0; turn < 8; ++turn) {
      const auto start = Clock::now();
      copy(&room[bytes + lead], room.get(), bytes);
      best = std::min(best, Clock::now() - start);
    }
    return std::chrono::duration<double>(best);
  };
  return best_time(move_string) / best_time(copy_many_bytes);
}

double cost_of_string_move(const std::byte* to, const std::byte* from) {
  static const double usually = measure_string_move(page_bytes / 2 + 16);
  static const double when_close = measure_string_move(16);
  const std::size_t lead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % page_bytes;
  return lead > 0 && lead < line_bytes ? when_close : usually;
}

}  // namespace

void copy_in_bulk(std::byte* to, const std::byte* from, std::size_t bytes) {
  (cost_of_string_move(to, from) < 1 ? move_string : copy_many_bytes)(to, from, bytes);
}

void overwrite_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr double most_cost = 1.75;  // Within one core, where the vector loop is at its best.
  (cost_of_string_move(to, from) < most_cost ? move_string : copy_many_bytes)(to, from, bytes);
}

}  // namespace troupe
