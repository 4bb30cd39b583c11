// How one communicator fails, and how its members come to know.
#include <algorithm>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

// A revocation outlasts its communicator a little, for messages that are still in flight. A sender
// that is later still says that it knows of the revocation, which makes a new record of it.
constexpr std::size_t most_revoked_and_freed = 256;
// These are of communicators that this rank has yet to make, or never will.
constexpr std::size_t most_revoked_and_unknown = 65536;

}  // namespace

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
    // A program that never waits would never let them expire.
    if (fresh_revocations_.size() > most_revoked_and_freed) act_on_revocations();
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
  if (is_newly_aware) {
    fresh_revocations_.emplace(world, key);
    lock_.wake_sleepers();
  }
  if (!is_new) return;
  if (ledger_of(key) == nullptr)
    schedule_expiry(world, key, ledgers_.was_recently_removed(family_of(key)));
  for (const Ledger* dependant : ledgers_.dependants_of(key)) {
    if (dependant->world() == world) mark_revoked(self_in(world), dependant->context(), failure);
  }
}

void Engine::act_on_revocations() {
  const auto fresh = std::exchange(fresh_revocations_, {});
  if (fresh.empty()) return;
  // Those that hold our offers must hear that we know, even if they never make this communicator.
  for (const Request* request : requests_underway()) {
    if (!request->is_send) continue;
    const PeerId peer = request->peer;
    const Context context = static_cast<const SendRequest*>(request)->header.envelope.context;
    if (find_revocation(world_of(peer), context) != nullptr) tell_once(peer, context);
  }
  std::set<WorldId> worlds;
  for (const auto& [world, key] : fresh) worlds.insert(world);
  for (const WorldId world : worlds) sweep_out_failures(world);
}

// Of the revocation that has failed that context.
void Engine::tell_once(PeerId peer, Context context) {
  std::map<Context, Revocation>& revoked = world_with(peer).revoked;
  const Context family = family_of(context);
  const Context key = revoked.contains(family) ? family : for_collectives(family);
  Revocation& revocation = revoked.at(key);
  if (revocation.told.insert(peer).second) tell_of_revocation({&peer, 1}, key, revocation.failure);
}

void Engine::schedule_expiry(WorldId world, Context key, bool is_freed) {
  const auto found = worlds_[world]->revoked.find(key);
  if (found == worlds_[world]->revoked.end()) return;
  std::uint64_t& expiry = found->second.expiry;
  revoked_and_freed_.erase(expiry);
  revoked_and_unknown_.erase(expiry);
  Expiries& expiries = is_freed ? revoked_and_freed_ : revoked_and_unknown_;
  expiries.try_emplace(expiry = ++expiry_count_, world, key);
  // Until it has been acted on, it may be all that will release a sender.
  const std::size_t most = is_freed ? most_revoked_and_freed : most_revoked_and_unknown;
  while (expiries.size() > most && !fresh_revocations_.contains(expiries.begin()->second)) {
    const auto [its_world, its_key] = expiries.extract(expiries.begin()).mapped();
    if (ledger_of(its_key) == nullptr) worlds_[its_world]->revoked.erase(its_key);
  }
}

// For a message whose context has failed. To its sender, an offer that is dropped looks as if it
// had been received, so it is kept until the sender is known to know better.
bool Engine::may_drop(const Message& message) {
  const PeerId peer = message.peer;
  const WorldState& world = world_with(peer);
  if (!awaits_fetch(message) || world.failure || peer == world.self ||
      world.peers[index_of(peer)].is_lost)
    return true;
  const Context context = message.header.envelope.context;
  if (find_revocation(world_of(peer), context)->aware.contains(peer)) return true;
  tell_once(peer, context);
  return false;
}

}  // namespace troupe
