// Each rank passes to its right the block that it last received from its left, so after p - 1 steps
// every block has visited every rank.
//
// Cost: (p - 1) * latency + n / bandwidth for an allgather, and twice that for an allreduce. No
// rank receives a byte twice and only neighbours talk, which suits large data.
#include "collectives/messages/algorithms.h"

namespace troupe::collectives {

Task ring_allgather(Team team, Buffer own, Blocks all) {
  const int left = team.rank_at(-1);
  const int right = team.rank_at(1);
  if (team.size() == 1) copy(own, all.of(0));
  for (int step = 0; step + 1 < team.size(); ++step) {
    Step exchange(team, Send{right, step == 0 ? own : all.of(team.rank_at(-step))},
                  Receive{left, all.of(team.rank_at(-step - 1))});
    if (step == 0) copy(own, all.of(team.rank()));  // While the first message is on its way.
    co_await exchange;
  }
}

namespace {

// Each block picks up every rank's part on its way round, and ends at its owner. Blocks start at
// different ranks, so the operation must be commutative.
Task reduce_round_ring(Team team, Blocks inputs, Blocks outputs, Reduction reduction) {
  if (team.size() == 1) copy(inputs.of(0), outputs.of(0));
  for (int step = 1; step < team.size(); ++step) {
    const int arriving = team.rank_at(-step - 1);
    co_await Step(team,
                  Send{team.rank_at(1), (step == 1 ? inputs : outputs).of(team.rank_at(-step))},
                  Combine{team.rank_at(-1), inputs.of(arriving), outputs.of(arriving), &reduction});
  }
}

}  // namespace

Task ring_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  const Blocks outputs = Blocks::shares(output, team.size(), reduction.element_bytes);
  co_await reduce_round_ring(team, outputs.over(input), outputs, reduction);
  co_await ring_allgather(team, outputs.of(team.rank()), outputs);
}

Task ring_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction) {
  const ScratchBuffer scratch = team.scratch_like(input.of(0), input.bytes_of({0, team.size()}));
  const Blocks partials = input.over(scratch.buffer());
  co_await reduce_round_ring(team, input, partials, reduction);
  copy(partials.of(team.rank()), output);
}

}  // namespace troupe::collectives
