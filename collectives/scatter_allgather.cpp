// Van de Geijn's broadcast: the root scatters the data, and the shares then go round a ring. The
// ring is open before the root, which has everything, and whose buffer may be read-only.
//
// Cost: p * latency + 2 * n / bandwidth. The root sends the data twice at most, where a tree sends
// it log p times, which suits large data on many ranks.
#include "collectives/algorithms.h"

namespace troupe::collectives {

Task scatter_allgather_broadcast(Team team, Buffer data, int root) {
  const Blocks shares = Blocks::shares(data, team.size(), 1);
  co_await direct_scatter(team, shares, shares.of(team.rank()), root);
  for (int step = 0; step + 1 < team.size(); ++step) {
    Batch batch(team, 1, 1);
    if (team.rank_at(1) != root) batch.add(Send{team.rank_at(1), shares.of(team.rank_at(-step))});
    if (team.rank() != root)
      batch.add(Receive{team.rank_at(-1), shares.of(team.rank_at(-step - 1))});
    co_await batch;
  }
}

}  // namespace troupe::collectives
