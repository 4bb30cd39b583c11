// Rabenseifner's reductions. Across each dimension of a hypercube, partners cut what they hold in
// two, and each reduces one half. That leaves every corner a finished *share*, and retracing the
// steps gathers the shares on the root or on everyone.
//
// Cost: 2 * log p * latency + 2 * n / bandwidth, and a whole transfer more at each end unless p is
// a power of two. Suits large data.
#include <algorithm>
#include <ranges>

#include "collectives/algorithms.h"
#include "collectives/hypercube.h"

namespace troupe::collectives {
namespace {

// The part of `whole` that `corner` holds after crossing `dimension`.
template <typename Byte>
std::span<Byte> share_of(std::span<Byte> whole, int corner, int dimension,
                         std::size_t element_bytes) {
  for (int crossed = 1; crossed <= dimension; crossed *= 2) {
    const std::size_t half = whole.size() / element_bytes / 2 * element_bytes;
    whole = (corner & crossed) == 0 ? whole.first(half) : whole.subspan(half);
  }
  return whole;
}

// The corner whose finished share holds `byte`.
int corner_holding(const std::byte* byte, Input whole, Hypercube cube, std::size_t element_bytes) {
  int corner = 0;
  for (int dimension = 1; dimension < cube.size(); dimension *= 2) {
    if (byte >= share_of(whole, corner | dimension, dimension, element_bytes).data())
      corner |= dimension;
  }
  return corner;
}

// For a rank that plays. Leaves its finished share in place in `output`.
Task reduce_to_shares(Team team, Hypercube cube, Input partial, Output output,
                      Reduction reduction) {
  if (team.size() == 1) copy(partial, output);
  if (const int mate = cube.mate_of(team.rank()); mate != Group::no_rank) {
    co_await Step(team, Combine{mate, partial, output, &reduction});
    partial = output;
  }
  const int corner = cube.corner_of(team.rank());
  const std::size_t unit = reduction.element_bytes;
  for (int dimension = 1; dimension < cube.size(); dimension *= 2) {
    const int partner = cube.player_at(corner ^ dimension);
    co_await Step(team, Send{partner, share_of(partial, corner ^ dimension, dimension, unit)},
                  Combine{partner, share_of(partial, corner, dimension, unit),
                          share_of(output, corner, dimension, unit), &reduction});
    partial = output;
  }
}

}  // namespace

Task halving_allreduce(Team team, Input input, Output output, Reduction reduction) {
  const Hypercube cube(team.size());
  const int mate = cube.mate_of(team.rank());
  if (!cube.plays(team.rank())) {
    co_await Step(team, Send{mate, input});
    co_await Step(team, Receive{mate, output});
    co_return;
  }
  co_await reduce_to_shares(team, cube, input, output, reduction);

  const int corner = cube.corner_of(team.rank());
  const std::size_t unit = reduction.element_bytes;
  for (int dimension = cube.size() / 2; dimension > 0; dimension /= 2) {
    const int partner = cube.player_at(corner ^ dimension);
    co_await Step(team, Send{partner, share_of(output, corner, dimension, unit)},
                  Receive{partner, share_of(output, corner ^ dimension, dimension, unit)});
  }
  if (mate != Group::no_rank) co_await Step(team, Send{mate, output});
}

Task halving_reduce(Team team, Input input, Output output, Reduction reduction, int root) {
  const Hypercube cube(team.size(), root);
  if (!cube.plays(team.rank())) {
    co_await Step(team, Send{cube.mate_of(team.rank()), input});
    co_return;
  }
  const Scratch scratch = team.scratch(output.empty() ? input.size() : 0);
  if (output.empty()) output = scratch.bytes();
  co_await reduce_to_shares(team, cube, input, output, reduction);

  const int corner = cube.corner_of(team.rank());
  const std::size_t unit = reduction.element_bytes;
  for (int dimension = cube.size() / 2; dimension > 0; dimension /= 2) {
    const int partner = cube.player_at(corner ^ dimension);
    if (((corner ^ cube.corner_of(root)) & dimension) != 0) {
      co_await Step(team, Send{partner, share_of(output, corner, dimension, unit)});
      co_return;
    }
    co_await Step(team, Receive{partner, share_of(output, corner ^ dimension, dimension, unit)});
  }
}

// Shares are not cut where blocks are, so one more step takes each piece to the rank that wants it.
// That makes (log p + 1) * latency + n / bandwidth.
Task halving_reduce_scatter(Team team, Blocks input, Output output, Reduction reduction) {
  const Hypercube cube(team.size());
  const Input whole = input.of({0, team.size()}).bytes();
  const Scratch scratch = team.scratch(whole.size());
  const Input result = scratch.bytes();
  const Blocks blocks = input.over(result);
  const std::size_t unit = reduction.element_bytes;
  const auto piece_of = [&](int corner, int rank) {
    const Input share = share_of(result, corner, cube.size() / 2, unit);
    const Input block = blocks.of(rank).bytes();
    const std::byte* first = std::max(share.data(), block.data());
    const std::byte* end = std::min(share.data() + share.size(), block.data() + block.size());
    return Input(first, std::max(first, end));
  };

  Pattern pieces;
  if (cube.plays(team.rank())) {
    co_await reduce_to_shares(team, cube, whole, scratch.bytes(), reduction);
    const int corner = cube.corner_of(team.rank());
    const Input share = share_of(result, corner, cube.size() / 2, unit);
    const auto start = static_cast<std::size_t>(share.data() - result.data());
    int rank = *std::ranges::partition_point(std::views::iota(0, team.size()), [&](int other) {
      return blocks.offset_of(other + 1) <= start;
    });
    for (; rank < team.size() && blocks.offset_of(rank) < start + share.size(); ++rank) {
      if (const Input piece = piece_of(corner, rank); !piece.empty())
        pieces.sends.push_back({rank, piece});
    }
  } else {
    co_await Step(team, Send{cube.mate_of(team.rank()), whole});
  }
  const Buffer own = blocks.of(team.rank());
  for (std::size_t filled = 0; filled < own.size();) {
    const int corner = corner_holding(own.data() + filled, result, cube, unit);
    const std::size_t bytes = piece_of(corner, team.rank()).size();
    pieces.receives.push_back({cube.player_at(corner), output.subspan(filled, bytes)});
    filled += bytes;
  }
  co_await exchange(team, pieces);
}

}  // namespace troupe::collectives
