// What the members of a team in one node share; area.h says how they use it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "engine/signature.h"
#include "transport/shm/ring.h"

namespace troupe {

struct AreaLayout {
  // How many steps a member may be ahead of the slowest.
  static constexpr std::size_t slot_count = 64;
  // A member's buffer is two halves, and the data of a post keeps to one.
  static constexpr std::size_t half_bytes = 256 << 10;
  // CPUs fetch lines in pairs, so what different members write is two lines apart.
  static constexpr std::size_t spacing = 2 * shm::line_bytes;

  // The flag and a little data together, so that a small call costs one line's transfer.
  struct alignas(spacing) Post {
    std::atomic<std::uint64_t> step;  // Written last.
    Signature signature;
    std::int32_t tag;
    std::uint32_t digest;
    std::uint32_t bytes;
    std::uint32_t offset;  // From the start of the area, if the data does not fit here.
    std::array<std::byte, spacing - 32> data;
  };

  struct Status {
    // The low half of the number of the last step that it has finished, and above that its digest.
    alignas(spacing) std::atomic<std::uint64_t> finished;
    alignas(spacing) std::atomic<bool> is_awaited;  // By a member that is asleep.
    std::atomic<int> sleeps_on;                     // One more than the rank that it awaits, or 0.
    std::atomic<bool> has_left;  // It has freed the communicator, which had not failed.
  };

  using Buffer = std::array<std::byte, 2 * half_bytes>;

  // Two members also have *swap buffers*, which pass to whoever reads them; see area.h.
  static constexpr std::size_t swap_bytes = 128 << 10;
  static constexpr std::size_t swap_count = 8;

  static constexpr std::size_t page_bytes = 4096;
  static constexpr std::size_t bytes_per_member =
      sizeof(Buffer) + slot_count * sizeof(Post) + page_bytes + swap_count * swap_bytes / 2;
  static_assert(sizeof(Post) == spacing && sizeof(Status) <= page_bytes);

  // The memory is zeroed, and has `bytes_per_member` for each of `size` members.
  AreaLayout(std::byte* memory, std::size_t size)
      : start(memory),
        swap_offset(size * sizeof(Buffer)),
        posts(reinterpret_cast<Post*>(memory + swap_offset +
                                      (size == 2 ? swap_count * swap_bytes : 0))),
        statuses(reinterpret_cast<Status*>(posts + slot_count * size)) {}

  std::byte* start;  // Of the members' buffers, in rank order.
  std::size_t swap_offset;
  Post* posts;  // By slot and then by rank, so that a step's posts share a page.
  Status* statuses;
};

}  // namespace troupe
