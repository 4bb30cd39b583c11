#include "engine/world.h"

#include "engine/engine.h"

namespace troupe {

const Card& Member::card() const {
  world->require_open();
  return world->engine.peers.card_of(peer);
}

std::string Member::title() const {
  if (world->options.is_bridge && world->state == World::State::open)
    return world->engine.peers.card_of(peer).description;
  return fmt::format("rank {} of the world", rank);
}

Route::Distance distance_to(const Member& member) {
  using enum Route::Distance;
  if (member.transport != nullptr || member.peer == this_process) return member.distance;
  const World& world = *member.world;
  if (world.state == World::State::closed) return process;
  return world.node_of(member.peer) == world.node_of(this_process) ? node : network;
}

Member* World::find_rank(int rank) {
  const auto found = members_.find(rank);
  return found == members_.end() ? nullptr : &found->second;
}

Member& World::add_member(int rank, PeerId peer, WorldNumber their_number) {
  if (peer >= by_peer_.size()) by_peer_.resize(peer + 1);
  Member& added =
      members_.emplace_hint(members_.end(), rank, Member{{peer, number, their_number}, this, rank})
          ->second;
  by_peer_[peer] = &added;
  engine.peers.list(peer);
  engine.peers.use(peer);
  return added;
}

std::uint64_t World::agreed_node_of(PeerId peer) const {
  return options.agreed_node_of ? options.agreed_node_of(member(peer).rank) : node_of(peer);
}

void World::require_open() const {
  if (state == State::closed) throw failure.value().error();
}

std::optional<Context> World::revocation_of(Context context) const {
  const Context family = family_of(context);
  if (revoked.contains(family)) return family;
  if (is_for_collectives(context) && revoked.contains(for_collectives(family)))
    return for_collectives(family);
  return std::nullopt;
}

const Failure* World::look_up_failure(Context context) const {
  if (failure) return &*failure;
  const std::optional<Context> key = revocation_of(context);
  return key ? &revoked.at(*key).failure : nullptr;
}

}  // namespace troupe
