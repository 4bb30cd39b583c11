// Dissemination. In the step at distance d = 1, 2, 4 and so on, each rank tells the rank d below it
// what it knows, so that after ceil(log p) steps everyone has heard from everyone, for any p.
//
// Cost: ceil(log p) * latency + n / bandwidth. The partners are far apart, which congests a network
// when the data is large.
#include <algorithm>

#include "collectives/messages/algorithms.h"
#include "collectives/messages/wrapping.h"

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
    Batch batch(team, 2, 2);
    for_each_wrapping_run(all, size, team.rank(), count,
                          [&](const Buffer& run) { batch.add(Send{below, run}); });
    for_each_wrapping_run(all, size, above, count,
                          [&](const Buffer& run) { batch.add(Receive{above, run}); });
    co_await batch;
  }
}

// Bruck's alltoall. A block that must travel a distance moves in the steps that are the bits of
// that distance, so each step forwards about half of all blocks: log p times the bytes of a direct
// one.
Task dissemination_alltoall(Team team, Blocks outgoing, Blocks incoming) {
  const int size = team.size();
  const std::size_t block_bytes = incoming.bytes_of({0, 1});
  const std::size_t whole_bytes = incoming.bytes_of({0, size});
  const Scratch scratch = team.scratch(3 * whole_bytes);
  const auto part = [&](std::size_t number) {
    return Blocks::equal(scratch.bytes().subspan(number * whole_bytes, whole_bytes), block_bytes);
  };
  const Blocks by_distance = part(0);
  const Blocks leaving = part(1);
  const Blocks arriving = part(2);

  for (int distance = 0; distance < size; ++distance)
    copy(outgoing.of(team.rank_at(distance)), by_distance.of(distance));
  for (int bit = 1; bit < size; bit *= 2) {
    int count = 0;
    for (int distance = bit; distance < size; distance = (distance + 1) | bit)
      copy(by_distance.of(distance), leaving.of(count++));
    co_await Step(team, Send{team.rank_at(bit), leaving.of({0, count})},
                  Receive{team.rank_at(-bit), arriving.of({0, count})});
    count = 0;
    for (int distance = bit; distance < size; distance = (distance + 1) | bit)
      copy(arriving.of(count++), by_distance.of(distance));
  }
  for (int distance = 0; distance < size; ++distance)
    copy(by_distance.of(distance), incoming.of(team.rank_at(-distance)));
}

}  // namespace troupe::collectives
