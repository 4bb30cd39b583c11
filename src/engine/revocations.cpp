#include "engine/revocations.h"

#include "engine/engine.h"

namespace troupe {
namespace {

// A revocation outlasts its communicator a little, for messages that are still in flight. A sender
// that is later still says that it knows of the revocation, which makes a new record of it.
constexpr std::size_t most_revoked_and_freed = 256;
// These are of communicators that this rank has yet to make, or never will.
constexpr std::size_t most_revoked_and_unknown = 65536;

}  // namespace

Revocations::Revocations(Engine& engine) : engine_(engine) {
  engine.messaging.control.subscribe<Revoked>([this](Member& teller, const Revoked& told) {
    if (!told.failure.makes_sense(static_cast<std::size_t>(teller.world->options.size)))
      return false;
    mark(teller, told.key, told.failure);
    if (told.failure.lost_rank != Failure::nobody)
      engine_.faults.report_later(*teller.world, told.failure);
    return true;
  });
}

bool Revocations::was_found_by_another(const World& world, Context context) {
  const std::optional<Context> key = world.revocation_of(context);
  return key && world.revoked.at(*key).teller != world.options.rank;
}

void Revocations::revoke(World& world, std::span<const PeerId> members, Context context,
                         const Failure& failure) {
  if (engine_.progress.is_broken() || world.failure_of(family_of(context)) != nullptr) return;
  engine_.progress.guarded([&] {
    tell(world, members, family_of(context), failure);
    mark(world.self(), family_of(context), failure);
    // A program that never waits would never let them expire.
    if (fresh_.size() > most_revoked_and_freed) act();
  });
}

void Revocations::tell(World& world, std::span<const PeerId> members, Context key,
                       const Failure& failure) {
  for (const PeerId peer : members) {
    if (peer != this_process)
      engine_.messaging.control.send(world.member(peer), Revoked{key, failure});
  }
}

void Revocations::tell_once(const Member& member, Context key) {
  World::Revocation& revocation = member.world->revoked.at(key);
  if (revocation.told.insert(member.rank).second)
    tell(*member.world, {&member.peer, 1}, key, revocation.failure);
}

void Revocations::repeat_news_from(const Member& teller, const CommunicatorRecord& record) {
  World& world = *teller.world;
  const auto found = world.revoked.find(record.context());
  if (found != world.revoked.end() && found->second.teller == teller.rank)
    tell(world, record.members(), record.context(), found->second.failure);
}

void Revocations::mark(const Member& teller, Context key, const Failure& failure) {
  World& world = *teller.world;
  world.has_failures = true;
  const auto [entry, is_new] =
      world.revoked.try_emplace(key, World::Revocation{failure, teller.rank});
  if (entry->second.aware.insert(teller.rank).second) {
    fresh_.emplace(world.number, key);
    engine_.progress.request_poll();
    engine_.progress.lock().wake_sleepers();
  }
  if (!is_new) return;
  const CommunicatorRecords& records = engine_.faults.records;
  if (records.find(family_of(key)) == nullptr)
    schedule_expiry(world, key, records.was_recently_removed(family_of(key)));
  for (const CommunicatorRecord* dependant : records.dependants_of(key)) {
    if (&dependant->world() == &world) mark(world.self(), dependant->context(), failure);
  }
}

bool Revocations::act() {
  if (fresh_.empty()) return false;
  std::set<WorldNumber> numbers;
  for (const auto& [number, key] : std::exchange(fresh_, {})) numbers.insert(number);
  // Those that hold our rendezvous requests must hear that we know, even if they never make this
  // communicator.
  std::set<std::pair<const Member*, Context>> holders;
  for (const Request* request : engine_.messaging.requests_under_way()) {
    if (!request->is_send) continue;
    const Context context = static_cast<const SendRequest*>(request)->header.envelope.context;
    if (const std::optional<Context> key = request->member->world->revocation_of(context))
      holders.emplace(request->member, *key);
  }
  for (const auto& [member, key] : holders) tell_once(*member, key);
  for (const WorldNumber number : numbers) {
    if (const World* world = engine_.worlds.find(number))
      engine_.messaging.sweep_out_failures(*world);
  }
  return true;
}

void Revocations::note_freed(World& world, Context context) {
  for (const Context key : {context, for_collectives(context)}) schedule_expiry(world, key, true);
}

void Revocations::schedule_expiry(World& world, Context key, bool is_freed) {
  const auto found = world.revoked.find(key);
  if (found == world.revoked.end()) return;
  std::uint64_t& expiry = found->second.expiry;
  freed_.erase(expiry);
  unknown_.erase(expiry);
  Expiries& expiries = is_freed ? freed_ : unknown_;
  expiries.try_emplace(expiry = ++expiry_count_, world.number, key);
  // Until it has been acted on, it may be all that will release a sender.
  const std::size_t most = is_freed ? most_revoked_and_freed : most_revoked_and_unknown;
  while (expiries.size() > most && !fresh_.contains(expiries.begin()->second)) {
    const auto [number, its_key] = expiries.extract(expiries.begin()).mapped();
    World* its_world = engine_.worlds.find(number);
    if (its_world != nullptr && engine_.faults.record_of(its_key) == nullptr)
      its_world->revoked.erase(its_key);
  }
}

// To its sender, a rendezvous request that is dropped looks as if it had been received, so it is
// kept until the sender has shown that it knows of the revocation.
bool Revocations::may_drop(const Message& message) {
  const Member& sender = *message.member;
  const World& world = *sender.world;
  if (!Messaging::holds_up_sender(message) || world.failure || sender.peer == this_process ||
      sender.is_cut_off)
    return true;
  const Context key = world.revocation_of(message.header.envelope.context).value();
  if (world.revoked.at(key).aware.contains(sender.rank)) return true;
  tell_once(sender, key);
  return false;
}

}  // namespace troupe
