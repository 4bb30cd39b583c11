// A reduce-scatter as an allreduce of everything, of which each rank keeps its block.
//
// Cost: that of the allreduce, which has the fewest steps and can keep operands in rank order.
#include "collectives/algorithms.h"

namespace troupe::collectives {

Task whole_reduce_scatter(Team team, Blocks input, Output output, Reduction reduction) {
  const Buffer whole = input.of({0, team.size()});
  const Scratch result = team.scratch(whole.size());
  co_await allreduce(team, whole.bytes(), result.bytes(), reduction);
  copy(input.over(result.bytes()).of(team.rank()), output);
}

}  // namespace troupe::collectives
