// Van de Geijn's broadcast: the root scatters the data down a binomial tree, and the ranks then
// gather the shares by dissemination. Ranks and shares are numbered by their *position*, the
// distance up from the root. Unlike a plain scatter and allgather, this sends no rank what it has,
// and the root nothing, as its buffer may be read-only.
//
// Cost: 2 * ceil(log p) * latency + 2 * n / bandwidth. The root sends the data twice at most, where
// a tree sends it log p times, which suits large data on many ranks.
#include <algorithm>
#include <bit>

#include "collectives/messages/algorithms.h"
#include "collectives/messages/wrapping.h"

namespace troupe::collectives {

Task scatter_allgather_broadcast(Team team, Buffer data, int root) {
  const int size = team.size();
  const Blocks shares = Blocks::shares(data, size, 1);
  const auto position_at = [&](int distance) {
    return (team.rank_at(distance) + size - root) % size;
  };
  // The subtree at a position is as large as its lowest bit.
  const auto subtree_of = [&](int position) {
    return Range{position,
                 position == 0 ? size : std::min(position + (position & -position), size)};
  };

  const int position = position_at(0);
  const Range own = subtree_of(position);
  if (position != 0)
    co_await Step(team, Receive{team.rank_at(-(position & -position)), shares.of(own)});
  const auto descendants = static_cast<unsigned>(own.end - position - 1);
  for (auto distance = static_cast<int>(std::bit_floor(descendants)); distance > 0; distance /= 2)
    co_await Step(team, Send{team.rank_at(distance), shares.of(subtree_of(position + distance))});

  for (int distance = 1; distance < size; distance *= 2) {
    const int count = std::min(distance, size - distance);
    const auto for_each_run_to = [&](int taker, auto add) {
      if (taker + distance + count <= subtree_of(taker).end) return;
      for_each_wrapping_run(shares, size, (taker + distance) % size, count, add);
    };
    Batch batch(team, 2, 2);
    for_each_run_to(position_at(-distance),
                    [&](const Buffer& run) { batch.add(Send{team.rank_at(-distance), run}); });
    for_each_run_to(position,
                    [&](const Buffer& run) { batch.add(Receive{team.rank_at(distance), run}); });
    co_await batch;
  }
}

}  // namespace troupe::collectives
