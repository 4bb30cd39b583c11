// Among the few ranks of one node, each talks to all the others at once. The node's transport
// copies data that goes to several ranks only once, and no rank forwards another's, so when ranks
// share cores each needs one turn where a tree needs log p.
//
// Cost: latency + (p - 1) * overhead + n / bandwidth, and twice that for a large allreduce.
// In one call, some ranks may run these while others run inline.h, so both must send the same
// messages.
#include "collectives/messages/algorithms.h"
#include "memory/reduce.h"

namespace troupe::collectives {
namespace {

std::size_t others_in(const Team& team) { return static_cast<std::size_t>(team.size() - 1); }

}  // namespace

Task flat_broadcast(Team team, Buffer data, int root) {
  if (team.rank() != root) {
    co_await Step(team, Receive{root, data});
    co_return;
  }
  Batch batch(team, others_in(team), 0);
  batch.send_to_all(data);
  co_await batch;
}

Task flat_allgather(Team team, Buffer own, Blocks all) {
  team.expect_result_of(all.offset_of(team.size()));
  Batch batch(team, others_in(team), others_in(team));
  batch.send_to_all(own);
  team.copy_to_result(own, all.of(team.rank()));
  for (int distance = 1; distance < team.size(); ++distance)
    batch.add(Receive{team.rank_at(-distance), all.of(team.rank_at(-distance))});
  co_await batch;
}

// Every rank reduces all of the inputs, in rank order.
Task flat_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  const ScratchBuffer scratch =
      team.scratch_like(input, input.size() * static_cast<std::size_t>(team.size()));
  const Blocks inputs = Blocks::equal(scratch.buffer(), input.size());
  co_await flat_allgather(team, input, inputs);
  if (team.has_failed()) co_return;
  copy(inputs.of(0), output);
  for (int rank = 1; rank < team.size(); ++rank) reduce(reduction, output, inputs.of(rank), output);
}

// Each rank reduces a share, beginning with its own part, so the operation must be commutative.
Task flat_shares_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  const std::size_t unit = reduction.element_bytes;
  // What a rank reduces at a time is still in its cache when it passes the result on.
  const std::size_t share_units = std::max<std::size_t>(team.core_cache_bytes() / 2 / unit, 1);
  const std::size_t most_bytes = share_units * unit * static_cast<std::size_t>(team.size());
  if (team.size() == 1) copy(input, output);
  if (input != output) team.expect_result_of(output.size());
  for (std::size_t offset = 0; offset < input.size() && team.size() > 1; offset += most_bytes) {
    const std::size_t bytes = std::min(most_bytes, input.size() - offset);
    const Blocks inputs = Blocks::shares(input.slice(offset, bytes), team.size(), unit);
    const Blocks outputs = inputs.over(output.slice(offset, bytes));
    const Buffer share = outputs.of(team.rank());

    Batch sends(team, others_in(team), 0);
    for (int distance = 1; distance < team.size(); ++distance)
      sends.add(Send{team.rank_at(distance), inputs.of(team.rank_at(distance))});
    Buffer partial = inputs.of(team.rank());
    for (int distance = 1; distance < team.size(); ++distance) {
      co_await Step(team, Combine{team.rank_at(-distance), partial, share, &reduction});
      partial = share;
    }
    co_await sends;
    co_await flat_allgather(team, share, outputs);
  }
}

}  // namespace troupe::collectives
