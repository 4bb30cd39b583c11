#include "communicator/constructors.h"

#include <algorithm>

#include "collectives/collectives.h"

namespace troupe {

Communicator duplicate(Communicator& parent) {
  return {parent.engine(), parent.shared_group(),
          derive_context(parent.context(), parent.number_next_collective())};
}

std::optional<Communicator> split(Communicator& parent, std::optional<std::uint64_t> color,
                                  int key) {
  constexpr int no_color = -1;
  struct Vote {
    std::uint64_t color;
    int key;
    int rank;  // Or `no_color`.
  };
  const Vote own{color.value_or(0), key, color ? parent.rank() : no_color};
  std::vector<Vote> votes(static_cast<std::size_t>(parent.size()));
  const Context family = derive_context(parent.context(), parent.number_next_collective());
  collectives::run_to_completion(parent, [&](const collectives::Team& team) {
    const Buffer all = std::as_writable_bytes(std::span(votes));
    return collectives::allgather(team, {&own, sizeof own},
                                  collectives::Blocks::equal(all, sizeof own));
  });
  if (!color) return std::nullopt;

  std::erase_if(votes,
                [&](const Vote& vote) { return vote.rank == no_color || vote.color != own.color; });
  std::ranges::sort(votes, {}, [](const Vote& vote) { return std::pair(vote.key, vote.rank); });
  const Group& group = parent.group();
  std::vector<PeerId> peers(votes.size());
  std::ranges::transform(votes, peers.begin(),
                         [&](const Vote& vote) { return group.peer(vote.rank); });
  // With the same members in the same order, the parent's group serves, and what is known of it.
  auto members = peers == group.peers()
                     ? parent.shared_group()
                     : std::make_shared<const Group>(std::move(peers), group.peer(parent.rank()));
  return Communicator(parent.engine(), std::move(members), derive_context(family, own.color));
}

}  // namespace troupe
