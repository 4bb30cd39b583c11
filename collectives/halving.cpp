// Rabenseifner's reductions. Across each dimension of a hypercube, partners cut what they hold in
// two, and each reduces one half. That leaves every corner a finished *share*, and retracing the
// steps gathers the shares on the root or on everyone.
//
// Cost: 2 * log p * latency + 2 * n / bandwidth, and a whole transfer more at each end unless p is
// a power of two. Suits large data.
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

}  // namespace troupe::collectives
