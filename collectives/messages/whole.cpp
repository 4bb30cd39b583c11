// A reduce-scatter as an allreduce of everything, of which each rank keeps its block.
//
// Cost: that of the allreduce, which has the fewest steps and can keep operands in rank order.
#include "collectives/messages/algorithms.h"

namespace troupe::collectives {

Task whole_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction) {
  const Buffer whole = input.of({0, team.size()});
  const ScratchBuffer result = team.scratch_like(whole, whole.size());
  co_await allreduce(team, whole, result.buffer(), reduction);
  copy(input.over(result.buffer()).of(team.rank()), output);
}

}  // namespace troupe::collectives
