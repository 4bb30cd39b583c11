// The root exchanges a block with every other rank at once.
//
// Cost: (p - 1) * overhead + n / bandwidth. No byte is forwarded, which suits large blocks, and few
// ranks.
#include "collectives/algorithms.h"

namespace troupe::collectives {

Task direct_gather(Team team, Buffer own, Blocks all, int root) {
  if (team.rank() != root) {
    co_await Step(team, Send{root, own});
    co_return;
  }
  Batch batch(team, 0, static_cast<std::size_t>(team.size()));
  for (int rank = 0; rank < team.size(); ++rank) {
    if (rank != root) batch.add(Receive{rank, all.of(rank)});
  }
  copy(own, all.of(root));
  co_await batch;
}

Task direct_scatter(Team team, Blocks all, Buffer own, int root) {
  if (team.rank() != root) {
    co_await Step(team, Receive{root, own});
    co_return;
  }
  Batch batch(team, static_cast<std::size_t>(team.size()), 0);
  for (int rank = 0; rank < team.size(); ++rank) {
    if (rank != root) batch.add(Send{rank, all.of(rank)});
  }
  copy(all.of(root), own);
  co_await batch;
}

}  // namespace troupe::collectives
