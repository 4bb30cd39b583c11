#include "collectives/messages/intercommunicator.h"

namespace troupe::collectives::inter {
namespace {

// Leaves the other group's reduction in rank 0's `theirs`.
Task swap_reductions(Team team, Buffer input, Buffer theirs, Reduction reduction) {
  const Team across = team.across();
  const ScratchBuffer ours = team.scratch_like(input, team.rank() == 0 ? input.size() : 0);
  co_await collectives::reduce(team, input, ours.buffer(), reduction, 0);
  if (team.rank() == 0) co_await Step(across, Send{0, ours.buffer()}, Receive{0, theirs});
}

}  // namespace

Task barrier(Team team) {
  const Team across = team.across();
  co_await collectives::barrier(team);
  if (team.rank() == 0) co_await Step(across, Send{.to = 0}, Receive{.from = 0});
  co_await collectives::broadcast(team, {}, 0);
}

Task broadcast(Team team, Buffer data, int remote_root) {
  const Team across = team.across();
  if (team.rank() == 0) co_await Step(across, Receive{remote_root, data});
  co_await collectives::broadcast(team, data, 0);
}

Task broadcast_from_root(Team team, Buffer data) {
  const Team across = team.across();
  co_await Step(across, Send{0, data});
}

Task reduce_to_root(Team team, Buffer output) {
  const Team across = team.across();
  co_await Step(across, Receive{0, output});
}

Task reduce(Team team, Buffer input, Reduction reduction, int remote_root) {
  const Team across = team.across();
  const ScratchBuffer result = team.scratch_like(input, team.rank() == 0 ? input.size() : 0);
  co_await collectives::reduce(team, input, result.buffer(), reduction, 0);
  if (team.rank() == 0) co_await Step(across, Send{remote_root, result.buffer()});
}

Task allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  co_await swap_reductions(team, input, output, reduction);
  co_await collectives::broadcast(team, output, 0);
}

Task reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction) {
  const Buffer whole = input.of({0, team.size()});
  const ScratchBuffer theirs = team.scratch_like(whole, team.rank() == 0 ? whole.size() : 0);
  co_await swap_reductions(team, whole, theirs.buffer(), reduction);
  co_await scatter(team, input.over(theirs.buffer()), output, 0);
}

}  // namespace troupe::collectives::inter
