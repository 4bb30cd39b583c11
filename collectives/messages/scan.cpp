// Hillis and Steele's scan. In the step at distance d = 1, 2, 4 and so on, each rank combines what
// the rank d below it has with its own. An exclusive scan first moves every input up one rank.
//
// Cost: ceil(log p) * (latency + n / bandwidth). Operands stay in rank order.
#include "collectives/messages/algorithms.h"

namespace troupe::collectives {

Task prefix_doubling_scan(Team team, Buffer input, Buffer output, Reduction reduction,
                          bool is_exclusive) {
  const int rank = team.rank();
  const int first = is_exclusive ? 1 : 0;
  const ScratchBuffer moved_up = team.scratch_like(input, is_exclusive ? input.size() : 0);
  if (is_exclusive) {
    Batch batch(team, 1, 1);
    if (rank + 1 < team.size()) batch.add(Send{rank + 1, input});
    if (rank > 0) batch.add(Receive{rank - 1, moved_up.buffer()});
    co_await batch;
    if (rank == 0) co_return;
    input = moved_up.buffer();
  }

  copy(input, output);
  for (int distance = 1; distance < team.size(); distance *= 2) {
    const Send send{rank + distance, output};
    const Combine combine{rank - distance, output, output, &reduction};
    if (send.to < team.size() && combine.from >= first) {
      co_await Step(team, send, combine);
    } else if (send.to < team.size()) {
      co_await Step(team, send);
    } else if (combine.from >= first) {
      co_await Step(team, combine);
    }
  }
}

}  // namespace troupe::collectives
