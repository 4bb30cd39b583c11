#include "collectives/intercommunicator.h"

namespace troupe::collectives::inter {
namespace {

// Leaves the other group's reduction in rank 0's `theirs`.
Task swap_reductions(Team team, Input input, Output theirs, Reduction reduction) {
  const Team across = team.across();
  const Scratch ours = team.scratch(team.rank() == 0 ? input.size() : 0);
  co_await collectives::reduce(team, input, ours.bytes(), reduction, 0);
  if (team.rank() == 0) co_await Step(across, Send{0, ours.bytes()}, Receive{0, theirs});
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

Task reduce(Team team, Input input, Reduction reduction, int remote_root) {
  const Team across = team.across();
  const Scratch result = team.scratch(team.rank() == 0 ? input.size() : 0);
  co_await collectives::reduce(team, input, result.bytes(), reduction, 0);
  if (team.rank() == 0) co_await Step(across, Send{remote_root, result.bytes()});
}

Task allreduce(Team team, Input input, Output output, Reduction reduction) {
  co_await swap_reductions(team, input, output, reduction);
  co_await collectives::broadcast(team, output, 0);
}

Task reduce_scatter(Team team, Blocks input, Output output, Reduction reduction) {
  const Buffer whole = input.of({0, team.size()});
  const Scratch theirs = team.scratch(team.rank() == 0 ? whole.size() : 0);
  co_await swap_reductions(team, whole.bytes(), theirs.bytes(), reduction);
  co_await scatter(team, input.over(theirs.bytes()), output, 0);
}

}  // namespace troupe::collectives::inter
