// How one communicator fails, and how its members come to know.
#include <algorithm>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {

Engine::Revocation* Engine::find_revocation(WorldId world, Context context) const {
  std::map<Context, Revocation>& revoked = worlds_[world]->revoked;
  auto found = revoked.find(family_of(context));
  if (found == revoked.end() && is_for_collectives(context))
    found = revoked.find(for_collectives(family_of(context)));
  return found == revoked.end() ? nullptr : &found->second;
}

const Failure* Engine::look_up_failure(WorldId world, Context context) const {
  if (const Failure* failure = failure_of(world)) return failure;
  const Revocation* revocation = find_revocation(world, context);
  return revocation == nullptr ? nullptr : &revocation->failure;
}

bool Engine::is_hearsay(WorldId world, Context context) const {
  const Revocation* revocation = find_revocation(world, context);
  return revocation != nullptr && revocation->teller != self_in(world);
}

void Engine::revoke(std::span<const PeerId> members, Context context, const Failure& failure) {
  const WorldId world = world_of(members.front());
  if (failure_ || failure_of(world, family_of(context)) != nullptr) return;
  guarded([&] {
    tell_of_revocation(members, family_of(context), failure);
    mark_revoked(self_in(world), family_of(context), failure);
  });
}

void Engine::tell_of_revocation(std::span<const PeerId> members, Context key,
                                const Failure& failure) {
  for (const PeerId member : members) {
    if (member != self_in(world_of(member)))
      notify(member, revocation_kind, {key}, to_bytes(failure));
  }
}

void Engine::mark_revoked(PeerId teller, Context key, const Failure& failure) {
  const WorldId world = world_of(teller);
  worlds_[world]->is_troubled = true;
  const auto [entry, is_new] =
      worlds_[world]->revoked.try_emplace(key, Revocation{failure, teller});
  const bool is_newly_aware = entry->second.aware.insert(teller).second;
  if (!is_new) return is_newly_aware ? sweep_out_failures(world) : void();
  // Those that hold our offers must hear that we know, even if they never make this communicator.
  std::vector<PeerId> partners;
  for (const Need& need : pending_needs()) {
    if (need.kind == Need::Kind::send && family_of(need.context) == family_of(key))
      partners.push_back(need.peer);
  }
  std::ranges::sort(partners);
  partners.erase(std::ranges::unique(partners).begin(), partners.end());
  sweep_out_failures(world);
  tell_of_revocation(partners, key, failure);
  for (const auto& [context, ledger] : ledgers_.all()) {
    if (ledger->terms.parent == key && ledger->world() == world)
      mark_revoked(self_in(world), context, failure);
  }
}

// For a message whose context has failed. To its sender, an offer that is dropped looks as if it
// had been received, so it is kept until the sender is known to know better.
bool Engine::may_drop(const Message& message) {
  const PeerId peer = message.peer;
  const WorldState& world = world_with(peer);
  if (!message.offer || message.header.kind != message_kind || world.failure ||
      peer == world.self || world.peers[index_of(peer)].is_lost)
    return true;
  const Context context = message.header.envelope.context;
  Revocation& revocation = *find_revocation(world_of(peer), context);
  if (revocation.aware.contains(peer)) return true;
  const Context key = world.revoked.contains(family_of(context))
                          ? family_of(context)
                          : for_collectives(family_of(context));
  if (revocation.told.insert(peer).second) tell_of_revocation({&peer, 1}, key, revocation.failure);
  return false;
}

}  // namespace troupe
