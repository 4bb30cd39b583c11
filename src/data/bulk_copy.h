// Copies that may use the CPU's string move.
#pragma once

#include "data/kernels.h"

namespace troupe {

// Below this both sides fit in the first cache, where a vector loop is quickest.
inline constexpr std::size_t least_bulk_bytes = 32 << 10;
// Below this the string move's start costs more than it gains.
inline constexpr std::size_t least_string_move_bytes = 4096;

// For a whole buffer on one core, with nobody reading it meanwhile.
void copy_in_bulk(std::byte* to, const std::byte* from, std::size_t bytes);

// For when another core has either side in its cache: the string move, unless this CPU is slow at
// it for these addresses.
void overwrite_lines(std::byte* to, const std::byte* from, std::size_t bytes);

inline void copy_whole(std::byte* to, const std::byte* from, std::size_t bytes) {
  bytes < least_bulk_bytes ? copy_bytes(to, from, bytes) : copy_in_bulk(to, from, bytes);
}

}  // namespace troupe
