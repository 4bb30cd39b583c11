// The end of a reduce-scatter whose finished shares are not cut where its blocks are.
#pragma once

#include <algorithm>
#include <ranges>

#include "collectives/collectives.h"

namespace troupe::collectives {

// A range of bytes within the data.
struct Share {
  std::size_t first;
  std::size_t end;

  Buffer of(const Buffer& whole) const { return whole.slice(first, end - first); }
};

// The rank whose share has some byte, and where that share ends.
struct Holder {
  int rank;
  std::size_t end;
};

// `count` if the offset is past them all.
inline int block_holding(const Blocks& blocks, int count, std::size_t offset) {
  return *std::ranges::partition_point(
      std::views::iota(0, count), [&](int block) { return blocks.offset_of(block + 1) <= offset; });
}

// The messages that take each byte of the shares to the rank whose block it is in. This rank's
// share is `held`, and its bytes are in `finished`.
Pattern deliveries(const Team& team, const Blocks& blocks, Share held, const Buffer& finished,
                   const Buffer& output, const auto& holder_of) {
  Pattern pattern;
  for (int rank = block_holding(blocks, team.size(), held.first);
       rank < team.size() && blocks.offset_of(rank) < held.end; ++rank) {
    const Share piece{std::max(held.first, blocks.offset_of(rank)) - held.first,
                      std::min(held.end, blocks.offset_of(rank + 1)) - held.first};
    if (piece.first < piece.end) pattern.sends.push_back({rank, piece.of(finished)});
  }
  const Share own{blocks.offset_of(team.rank()), blocks.offset_of(team.rank() + 1)};
  for (std::size_t next = own.first; next < own.end;) {
    const Holder holder = holder_of(next);
    const std::size_t end = std::min(holder.end, own.end);
    pattern.receives.push_back({holder.rank, output.slice(next - own.first, end - next)});
    next = end;
  }
  return pattern;
}

}  // namespace troupe::collectives
