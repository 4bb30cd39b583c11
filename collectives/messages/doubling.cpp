// Recursive doubling. Ranks combine whole partial results across one dimension of a hypercube after
// another. In an allreduce both partners do; in a reduce the one further from the root sends and is
// finished, which makes a binomial tree.
//
// Cost: log p * (latency + n / bandwidth), and a step more at each end unless p is a power of two.
// The fewest steps, which suits small data.
#include "collectives/messages/algorithms.h"
#include "collectives/messages/hypercube.h"

namespace troupe::collectives {

// A task of its own, which keeps its callers' frames small enough for the pool to recycle.
Task allreduce_through(Team team, int mate, Buffer input, Buffer output) {
  co_await Step(team, Send{mate, input});
  co_await Step(team, Receive{mate, output});
}

Task doubling_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  const Hypercube cube(team.size());
  const int mate = cube.mate_of(team.rank());
  if (!cube.is_active(team.rank())) co_return co_await allreduce_through(team, mate, input, output);
  if (team.size() == 1) copy(input, output);

  Buffer partial = input;
  if (mate != Group::no_rank) {
    co_await Step(team, Combine{mate, partial, output, &reduction});
    partial = output;
  }
  for (int dimension = 1; dimension < cube.size(); dimension *= 2) {
    const int partner = cube.active_rank_at(cube.corner_of(team.rank()) ^ dimension);
    co_await Step(team, Send{partner, partial}, Combine{partner, partial, output, &reduction});
    partial = output;
  }
  if (mate != Group::no_rank) co_await Step(team, Send{mate, output});
}

Task doubling_barrier(Team team) { return doubling_allgather(team, {}, Blocks::equal({}, 0)); }

// Only for a power of two. Unlike in dissemination no run of blocks wraps, and each message has one
// coming back, which carries TCP's acknowledgement.
Task doubling_allgather(Team team, Buffer own, Blocks all) {
  copy(own, all.of(team.rank()));
  for (int dimension = 1; dimension < team.size(); dimension *= 2) {
    const auto held_by = [&](int rank) {
      return all.of({rank & -dimension, (rank & -dimension) + dimension});
    };
    const int partner = team.rank() ^ dimension;
    co_await Step(team, Send{partner, held_by(team.rank())}, Receive{partner, held_by(partner)});
  }
}

Task tree_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root) {
  const Hypercube cube(team.size(), root);
  const int mate = cube.mate_of(team.rank());
  if (!cube.is_active(team.rank())) {
    co_await Step(team, Send{mate, input});
    co_return;
  }
  if (team.size() == 1) copy(input, output);

  const int corner = cube.corner_of(team.rank());
  const int away_from_root = corner ^ cube.corner_of(root);
  const bool receives = mate != Group::no_rank || (away_from_root & 1) == 0;
  const ScratchBuffer scratch =
      team.scratch_like(input, receives && output.empty() ? input.size() : 0);
  if (output.empty()) output = scratch.buffer();

  Buffer partial = input;
  if (mate != Group::no_rank) {
    co_await Step(team, Combine{mate, partial, output, &reduction});
    partial = output;
  }
  for (int dimension = 1; dimension < cube.size(); dimension *= 2) {
    const int partner = cube.active_rank_at(corner ^ dimension);
    if ((away_from_root & dimension) != 0) {
      co_await Step(team, Send{partner, partial});
      co_return;
    }
    co_await Step(team, Combine{partner, partial, output, &reduction});
    partial = output;
  }
}

}  // namespace troupe::collectives
