// Every block goes straight to the rank that wants it, and all at once.
//
// Cost: (p - 1) * overhead + n / bandwidth. No byte is forwarded, which suits large blocks, and few
// ranks.
#include "collectives/messages/algorithms.h"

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

Task direct_alltoall(Team team, Blocks outgoing, Blocks incoming) {
  const Buffer whole = outgoing.of({0, team.size()});
  const bool is_in_place = whole == incoming.of({0, team.size()});
  const ScratchBuffer saved = ScratchBuffer::copy_of(team.pool(), is_in_place ? whole : Buffer());
  if (is_in_place) outgoing = outgoing.over(saved.buffer());
  team.expect_result_of(whole.size());
  // Each rank begins with its neighbour, so that they do not all begin with rank 0.
  const auto others = static_cast<std::size_t>(team.size() - 1);
  Batch batch(team, others, others);
  for (int distance = 1; distance < team.size(); ++distance) {
    batch.add(Send{team.rank_at(distance), outgoing.of(team.rank_at(distance))});
    batch.add(Receive{team.rank_at(-distance), incoming.of(team.rank_at(-distance))});
  }
  team.copy_to_result(outgoing.of(team.rank()), incoming.of(team.rank()));
  co_await batch;
}

Task exchange(Team team, const Pattern& pattern, std::size_t first) {
  std::vector<ScratchBuffer> saved;
  if (pattern.is_in_place) {
    for (const Send& send : pattern.sends)
      saved.push_back(ScratchBuffer::copy_of(team.pool(), send.data));
  }
  const std::size_t count = pattern.sends.size();
  Batch batch(team, count, pattern.receives.size());
  for (const Receive& receive : pattern.receives) batch.add(receive);
  for (std::size_t turn = first; turn < first + count; ++turn) {
    const std::size_t index = turn < count ? turn : turn - count;
    const Send& send = pattern.sends[index];
    batch.add(pattern.is_in_place ? Send{send.to, saved[index].buffer()} : send);
  }
  co_await batch;
}

}  // namespace troupe::collectives
