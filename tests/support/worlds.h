// Worlds between engines in one process, over any transport.
#pragma once

#include <numeric>
#include <span>

#include "engine/communicator.h"

namespace troupe::testing {

// This process's card for a world that it is forming.
inline Card card_for(const World& world) {
  Card card = world.engine.peers.own_card();
  card.world_number = world.number;
  return card;
}

// A member's rank is the position of its card.
inline Communicator join(World& world, std::span<const Card> cards,
                         std::size_t unexpected_limit = 1 << 20) {
  std::vector<PeerId> peers;
  std::vector<std::uint64_t> nodes;
  Context context = 0;
  for (const Card& card : cards) {
    const int rank = static_cast<int>(peers.size());
    world.add_member(rank, peers.emplace_back(world.engine.peers.add(card)), card.world_number);
    nodes.push_back(card.place.node);
    context = derive_context(context, hash_together(card.identity, card.world_number));
  }
  const auto group = std::make_shared<const Group>(peers);
  world.options = {.name = [context] { return context; },
                   .rank = group->own_rank(),
                   .size = group->size(),
                   .node_of = [=](int rank) { return nodes.at(static_cast<std::size_t>(rank)); },
                   .unexpected_limit = unexpected_limit};
  world.engine.worlds.open(world);
  return {world, group, context};
}

// Returns each engine's communicator.
inline std::vector<Communicator> make_world(const std::vector<Engine*>& engines,
                                            std::size_t unexpected_limit = 1 << 20) {
  std::vector<std::shared_ptr<World>> worlds;
  std::vector<Card> cards;
  cards.reserve(engines.size());
  for (Engine* engine : engines)
    cards.push_back(card_for(*worlds.emplace_back(engine->worlds.form(false))));
  std::vector<Communicator> members;
  members.reserve(worlds.size());
  for (const auto& world : worlds) members.push_back(join(*world, cards, unexpected_limit));
  return members;
}

inline void close_world(const Communicator& member) {
  member.engine().worlds.close(member.world(), {ErrorClass::communicator, "it has been closed"});
}

// Unlike their PeerIds, these are the same for all members.
inline std::vector<int> ranks_in_world(const Communicator& communicator) {
  std::vector<int> ranks(static_cast<std::size_t>(communicator.size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  for (int& rank : ranks) rank = communicator.member(rank).rank;
  return ranks;
}

}  // namespace troupe::testing
