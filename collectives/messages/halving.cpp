// Rabenseifner's reductions. Across each dimension of a hypercube, partners cut what they hold in
// two, and each reduces one half. That leaves every corner a finished *share*, and retracing the
// steps gathers the shares on the root or on everyone.
//
// Cost: 2 * log p * latency + 2 * n / bandwidth, and a whole transfer more at each end unless p is
// a power of two. Suits large data.
#include "collectives/messages/algorithms.h"
#include "collectives/messages/hypercube.h"
#include "collectives/messages/shares.h"

namespace troupe::collectives {
namespace {

// What `corner` holds of `bytes` after crossing `dimension`.
Share share_at(std::size_t bytes, int corner, int dimension, std::size_t element_bytes) {
  Share share{0, bytes};
  for (int crossed = 1; crossed <= dimension; crossed *= 2) {
    const std::size_t half = (share.end - share.first) / element_bytes / 2 * element_bytes;
    const std::size_t middle = share.first + half;
    ((corner & crossed) == 0 ? share.end : share.first) = middle;
  }
  return share;
}

Buffer share_of(const Buffer& whole, int corner, int dimension, std::size_t element_bytes) {
  return share_at(whole.size(), corner, dimension, element_bytes).of(whole);
}

// The corner whose finished share holds the byte at `offset`.
int corner_holding(std::size_t offset, std::size_t bytes, Hypercube cube,
                   std::size_t element_bytes) {
  int corner = 0;
  for (int dimension = 1; dimension < cube.size(); dimension *= 2) {
    if (offset >= share_at(bytes, corner | dimension, dimension, element_bytes).first)
      corner |= dimension;
  }
  return corner;
}

// For an active rank. Leaves its finished share in place in `output`.
Task reduce_to_shares(Team team, Hypercube cube, Buffer partial, Buffer output,
                      Reduction reduction) {
  if (team.size() == 1) copy(partial, output);
  if (const int mate = cube.mate_of(team.rank()); mate != Group::no_rank) {
    co_await Step(team, Combine{mate, partial, output, &reduction});
    partial = output;
  }
  const int corner = cube.corner_of(team.rank());
  const std::size_t unit = reduction.element_bytes;
  for (int dimension = 1; dimension < cube.size(); dimension *= 2) {
    const int partner = cube.active_rank_at(corner ^ dimension);
    co_await Step(team, Send{partner, share_of(partial, corner ^ dimension, dimension, unit)},
                  Combine{partner, share_of(partial, corner, dimension, unit),
                          share_of(output, corner, dimension, unit), &reduction});
    partial = output;
  }
}

}  // namespace

Task halving_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  const Hypercube cube(team.size());
  const int mate = cube.mate_of(team.rank());
  if (!cube.is_active(team.rank())) co_return co_await allreduce_through(team, mate, input, output);
  co_await reduce_to_shares(team, cube, input, output, reduction);

  const int corner = cube.corner_of(team.rank());
  const std::size_t unit = reduction.element_bytes;
  for (int dimension = cube.size() / 2; dimension > 0; dimension /= 2) {
    const int partner = cube.active_rank_at(corner ^ dimension);
    co_await Step(team, Send{partner, share_of(output, corner, dimension, unit)},
                  Receive{partner, share_of(output, corner ^ dimension, dimension, unit)});
  }
  if (mate != Group::no_rank) co_await Step(team, Send{mate, output});
}

Task halving_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root) {
  const Hypercube cube(team.size(), root);
  if (!cube.is_active(team.rank())) {
    co_await Step(team, Send{cube.mate_of(team.rank()), input});
    co_return;
  }
  const ScratchBuffer scratch = team.scratch_like(input, output.empty() ? input.size() : 0);
  if (output.empty()) output = scratch.buffer();
  co_await reduce_to_shares(team, cube, input, output, reduction);

  const int corner = cube.corner_of(team.rank());
  const std::size_t unit = reduction.element_bytes;
  for (int dimension = cube.size() / 2; dimension > 0; dimension /= 2) {
    const int partner = cube.active_rank_at(corner ^ dimension);
    if (((corner ^ cube.corner_of(root)) & dimension) != 0) {
      co_await Step(team, Send{partner, share_of(output, corner, dimension, unit)});
      co_return;
    }
    co_await Step(team, Receive{partner, share_of(output, corner ^ dimension, dimension, unit)});
  }
}

// Shares are not cut where blocks are, so one more step takes each piece to the rank that wants it.
// That makes (log p + 1) * latency + n / bandwidth.
Task halving_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction) {
  const Hypercube cube(team.size());
  const Buffer whole = input.of({0, team.size()});
  const ScratchBuffer scratch = team.scratch_like(whole, whole.size());
  const std::size_t unit = reduction.element_bytes;
  const auto finished_share = [&](int corner) {
    return share_at(whole.size(), corner, cube.size() / 2, unit);
  };

  Share held{0, 0};
  if (cube.is_active(team.rank())) {
    co_await reduce_to_shares(team, cube, whole, scratch.buffer(), reduction);
    held = finished_share(cube.corner_of(team.rank()));
  } else {
    co_await Step(team, Send{cube.mate_of(team.rank()), whole});
  }
  const Pattern pieces =
      deliveries(team, input, held, held.of(scratch.buffer()), output, [&](std::size_t offset) {
        const int corner = corner_holding(offset, whole.size(), cube, unit);
        return Holder{cube.active_rank_at(corner), finished_share(corner).end};
      });
  co_await exchange(team, pieces);
}

}  // namespace troupe::collectives
