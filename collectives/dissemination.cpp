// Dissemination. In the step at distance d = 1, 2, 4 and so on, each rank tells the rank d below it
// what it knows, so that after ceil(log p) steps everyone has heard from everyone, for any p.
//
// Cost: ceil(log p) * latency + n / bandwidth. The partners are far apart, which congests a network
// when the data is large.
#include <algorithm>

#include "collectives/algorithms.h"

namespace troupe::collectives {

Task dissemination_barrier(Team team) {
  const int size = team.size();
  for (int distance = 1; distance < size; distance *= 2) {
    co_await Step(team, Send{.to = team.rank_at(-distance)},
                  Receive{.from = team.rank_at(distance)});
  }
}

// Bruck's allgather, without its final rotation: blocks go straight to their places, and a run of
// them that wraps past the last rank goes as two messages.
Task dissemination_allgather(Team team, Buffer own, Blocks all) {
  const int size = team.size();
  copy(own, all.of(team.rank()));
  for (int distance = 1; distance < size; distance *= 2) {
    const int count = std::min(distance, size - distance);
    const int above = team.rank_at(distance);
    const int below = team.rank_at(-distance);
    const auto for_each_run = [&](int first, auto add) {
      add(all.of({first, std::min(first + count, size)}));
      if (first + count > size) add(all.of({0, first + count - size}));
    };
    Batch batch(team, 2, 2);
    for_each_run(team.rank(), [&](const Buffer& run) { batch.add(Send{below, run}); });
    for_each_run(above, [&](const Buffer& run) { batch.add(Receive{above, run}); });
    co_await batch;
  }
}

}  // namespace troupe::collectives
