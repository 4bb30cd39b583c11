// How worlds begin and end in the engine, and how they and their communicators fail.
#include <algorithm>
#include <set>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

constexpr int most_polls_for_last_words = 256;
constexpr std::chrono::milliseconds time_for_sentries{250};

}  // namespace

// Requests may be gone by now.
Engine::~Engine() {
  worlds_.clear();
  for (Message* message : matcher_.held_messages()) discard(*message);
  for (const auto& overtaker : overtakers_) discard(*overtaker.second);
}

void Engine::connect(Network network) {
  if (failure_) std::rethrow_exception(failure_);
  const WorldId id = world_of(network.self);
  worlds_.resize(std::max<std::size_t>(worlds_.size(), id + 1));
  WorldState& world = *(worlds_[id] = std::make_unique<WorldState>(WorldState{std::move(network)}));
  world.peers.resize(world.peer_count);
  const std::size_t allowance = world.unexpected_limit / world.peer_count;
  world.allowances = {world.is_strict ? 0 : allowance, allowance / 4};
  if (world.sentry) world.sentry->answer = [this, id] { return to_bytes(witness_.testify(id)); };
  list_connections();
}

void Engine::list_connections() {
  polled_.clear();
  guarded_by_sentries_.clear();
  std::optional<Patience> least;
  for (const auto& world : worlds_) {
    if (!world || world->directory == nullptr) continue;
    for (Transport* transport : {world->within_node.get(), world->between_nodes.get()}) {
      if (transport != nullptr) polled_.push_back(transport);
    }
    if (world->sentry) guarded_by_sentries_.push_back(world.get());
    if (!least || world->patience.yield < least->yield) least = world->patience;
  }
  patience_ = least.value_or(Patience());
  lock_.wake_sleepers();
}

bool Engine::flush(WorldId world) {
  const auto& transport = worlds_[world]->between_nodes;
  return !transport || transport->flush();
}

void Engine::disconnect(WorldId id, const Failure& why) {
  WorldState& world = *worlds_[id];
  if (world.directory == nullptr) return;
  if (!failure_) {
    guarded([&] {
      if (world.sentry) {
        world.sentry->poll();  // For links that have only just been made.
        world.sentry->spread(why);
      }
      const bool is_first = !world.failure;
      if (is_first) world.failure = world.losses.empty() ? why : world.losses.front();
      world.is_troubled = true;
      forget_all(id);
      sweep_out_failures(id);
      if (is_first && world.courier != nullptr) world.courier->abandon(id, why);
      while (!ready_tasks_.empty()) ready_tasks_.pop().task.resume();
    });
  }
  std::erase_if(bad_news_, [&](const auto& news) { return news.first == id; });
  std::erase_if(suspicions_, [&](const Suspicion& each) { return each.world == id; });
  world = {{.self = world.self}, {}, true, {}, world.failure.value_or(why)};
  list_connections();
}

Directory& Engine::directory_of(PeerId peer) const {
  const WorldState& world = world_with(peer);
  if (world.directory == nullptr) throw world.failure.value().error();
  return *world.directory;
}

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

const Failure* Engine::loss_of(PeerId peer) const {
  const std::deque<Failure>& losses = world_with(peer).losses;
  const auto found = std::ranges::find(losses, rank_of(peer), &Failure::lost_rank);
  return found == losses.end() ? nullptr : &*found;
}

const Failure& Engine::error_of(PeerId peer, Context context) const {
  const WorldState& world = world_with(peer);
  for (const Failure* failure : {failure_of(world_of(peer), context), loss_of(peer)}) {
    if (failure != nullptr) return *failure;
  }
  return deadlock_.text.empty() && !world.losses.empty() ? world.losses.back() : deadlock_;
}

bool Engine::refuses(Request& request, PeerId peer, Context context) {
  request.peer = peer;
  const bool has_failed = failure_of(world_of(peer), context) != nullptr;
  if (has_failed) finish(request, true);
  return has_failed;
}

void Engine::enroll(Ledger& ledger) {
  ledgers_.add(ledger);
  if (!is_troubled(ledger.world()) || failure_ || failure_of(ledger.world()) != nullptr) return;
  if (const Failure* failure =
          ledger.terms.parent ? failure_of(ledger.world(), *ledger.terms.parent) : nullptr)
    mark_revoked(self_in(ledger.world()), ledger.context(), *failure);
  for (const Failure& loss : losses_in(ledger.world())) apply_loss(ledger, loss);
}

const Ledger* Engine::ledger_of(Context context) const {
  const auto found = ledgers_.all().find(family_of(context));
  return found == ledgers_.all().end() ? nullptr : found->second;
}

void Engine::on_lost(PeerId peer, std::string reason) {
  const int rank = rank_of(peer);
  const bool is_own = peer == self_in(world_of(peer));
  Failure failure{ErrorClass::peer_lost,
                  is_own ? fmt::format("rank {} has failed: {}", rank, reason)
                         : fmt::format("cannot reach rank {} of the world: {}", rank, reason),
                  rank};
  // A peer that has left a failed world seems lost too, so the sentries' word must come first.
  if (!is_own && world_with(peer).sentry) {
    suspicions_.push_back({world_of(peer), std::move(failure), Clock::now() + time_for_sentries});
  } else {
    bad_news_.emplace_back(world_of(peer), std::move(failure));
  }
}

bool Engine::hear_bad_news() {
  std::vector<std::pair<WorldId, Failure>> all;
  for (WorldState* world : guarded_by_sentries_) {
    for (Failure& news : world->sentry->poll())
      all.emplace_back(world_of(world->self), std::move(news));
  }
  std::ranges::move(std::exchange(bad_news_, {}), std::back_inserter(all));
  std::erase_if(suspicions_, [&](const Suspicion& each) {
    const bool is_ripe = recent_time_ >= each.due || !losses_in(each.world).empty();
    if (is_ripe) all.emplace_back(each.world, each.failure);
    return is_ripe;
  });
  for (const auto& [world, failure] : all) fail_world(world, failure);
  return !all.empty();
}

void Engine::fail_world(WorldId id, const Failure& failure) {
  WorldState& world = *worlds_[id];
  if (failure_ || world.directory == nullptr) return;
  guarded([&] {
    world.is_troubled = true;
    if (world.sentry) world.sentry->spread(failure);
    const bool is_own_loss = failure.lost_rank == rank_of(world.self);
    if (failure.lost_rank != Failure::nobody && !is_own_loss)
      return lose(peer_in(id, failure.lost_rank), failure);
    const bool is_first = !world.failure;
    if (is_first) world.failure = failure;
    if (is_own_loss) forget_all(id);  // As they will forget us.
    if (!is_first) return;
    sweep_out_failures(id);
    // Whatever the sentries do, the peers that we wait for must hear, and drop what we sent.
    std::set<PeerId> partners;
    for (const Request* request : requests_underway()) partners.insert(request->peer);
    for (const PeerId peer : partners) {
      if (world_of(peer) == id) notify(peer, failure_kind, {}, to_bytes(failure));
    }
    if (world.courier != nullptr) world.courier->abandon(id, failure);
  });
}

void Engine::lose(PeerId peer, const Failure& failure) {
  if (loss_of(peer) != nullptr) return;
  const WorldId id = world_of(peer);
  WorldState& world = *worlds_[id];
  for (Transport* transport : polled_) {  // What it sent before it ended still counts.
    transport->poll_rare_work();
    for (int polls = 0; polls < most_polls_for_last_words && transport->poll();) ++polls;
  }
  world.losses.push_back(failure);
  ++count_of_harms_;
  salvage_parcels(peer);
  forget(peer);
  for (const auto& [context, ledger] : ledgers_.all()) {
    if (ledger->world() != id) continue;
    // It may have died before it had told everybody.
    const auto revoked = world.revoked.find(context);
    if (revoked != world.revoked.end() && revoked->second.teller == peer)
      tell_of_revocation(ledger->members(), context, revoked->second.failure);
    apply_loss(*ledger, failure);
  }
  sweep_out_failures(id);
  if (world.courier != nullptr) world.courier->abandon(id, failure);
}

void Engine::apply_loss(Ledger& ledger, const Failure& loss) {
  WorldState& world = *worlds_[ledger.world()];
  const PeerId peer = peer_in(ledger.world(), loss.lost_rank);
  const bool is_member = ledger.has_member(peer);
  if (is_member) ledger.lost.push_back(peer);
  if (world.is_tolerant && !ledger.terms.is_brittle) {
    if (is_member) mark_revoked(world.self, for_collectives(ledger.context()), loss);
  } else if (!ledger.terms.circle || ledger.terms.circle->contains(peer)) {
    mark_revoked(world.self, ledger.context(), loss);
    // A lost member matters more than an earlier mistake, since a new communicator will not help.
    Failure& kept = world.revoked.at(ledger.context()).failure;
    if (kept.lost_rank == Failure::nobody) kept = loss;
  }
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

void Engine::sweep_out_failures(WorldId world) {
  const auto has_failed = [&](PeerId peer, Context context, bool needs_peer) {
    return world_of(peer) == world &&
           (failure_of(world, context) != nullptr || (needs_peer && loss_of(peer) != nullptr));
  };
  for (ReceiveRequest* receive : matcher_.posted_receives()) {
    const Envelope& pattern = receive->link.key;
    if (!has_failed(receive->peer, pattern.context, pattern.source != any)) continue;
    matcher_.withdraw(*receive);
    finish(*receive, true);
  }
  for (Message* message : matcher_.held_messages()) {
    if (!has_failed(message->peer, message->header.envelope.context, message->offer.has_value()) ||
        !may_drop(*message))
      continue;
    matcher_.release(*message);
    drop(*message);
  }
  // The program still holds these, and their receives will fail.
  for (Message* message : std::exchange(claimed_offers_, {})) {
    if (!has_failed(message->peer, message->header.envelope.context, true) || !may_drop(*message)) {
      claimed_offers_.push_back(message);
    } else if (!world_with(message->peer).peers[index_of(message->peer)].is_lost) {
      release_sender_of(*message);
    }
  }
  lock_.wake_sleepers();
}

// Their sends have succeeded, so they must outlast their sender as other such messages do.
void Engine::salvage_parcels(PeerId peer) {
  std::vector<Message*> messages = matcher_.held_messages();
  messages.insert(messages.end(), claimed_offers_.begin(), claimed_offers_.end());
  for (Message* message : messages) {
    if (message->peer != peer || message->header.kind != parcel_kind || !message->offer) continue;
    message->payload = Scratch(pool_, message->header.bytes);
    ReceiveRequest& receive = new_drain();
    receive.destination = {message->payload.bytes()};
    receive.ticket = *message->offer;
    track(receive, peer);
    route_to(peer).transport->fetch(peer, receive);
    if (receive.is_done) message->offer.reset();
  }
  std::erase_if(claimed_offers_, [](const Message* message) { return !message->offer; });
}

void Engine::forget(PeerId peer) {
  Peer& route = world_with(peer).peers.at(index_of(peer));
  route.is_lost = true;
  route.rings = {};
  if (route.transport == nullptr) return;
  route.transport->forget(peer);
  for (Request* request : requests_underway()) {
    if (request->peer == peer) finish(*request, true);
  }
  notices_.remove_if([&](const Notice& notice) { return notice.peer == peer; });
  std::erase_if(overtakers_, [&](const auto& overtaker) {
    const bool is_theirs = overtaker.first.first == peer;
    if (is_theirs) discard(*overtaker.second);
    return is_theirs;
  });
  lock_.wake_sleepers();
}

void Engine::forget_all(WorldId id) {
  std::vector<Peer>& peers = worlds_[id]->peers;
  for (Peer& peer : peers) peer.is_lost = true;  // First, so that nothing more is sent to any.
  for (int rank = 0; rank < std::ssize(peers); ++rank) forget(peer_in(id, rank));
}

std::vector<Request*> Engine::requests_underway() const {
  std::vector<Request*> requests;
  for (Request* each = underway_.later; each != &underway_; each = each->later)
    requests.push_back(each);
  return requests;
}

Needs Engine::pending_needs() const {
  Needs needs;
  for (ReceiveRequest* receive : matcher_.posted_receives()) needs.push_back(Need::of(*receive));
  for (Request* request : requests_underway()) {
    if (request->is_send) needs.push_back(Need::of(static_cast<SendRequest&>(*request)));
  }
  return needs;
}

void Engine::abandon_requests() noexcept {
  if (failure_) return;
  break_down(std::make_exception_ptr(Error(
      ErrorClass::other,
      "an earlier collective failed part way through, so this rank can no longer communicate")));
}

void Engine::break_down(std::exception_ptr failure) noexcept {
  if (failure_) return;
  failure_ = std::move(failure);
  lock_.wake_sleepers();
  for (Transport* transport : polled_) transport->bar_peers();
  const Error error = as_error(failure_);
  for (const auto& world : worlds_) {
    if (!world) continue;
    const int rank = rank_of(world->self);
    if (world->sentry) {
      world->sentry->spread(
          {ErrorClass::peer_lost, fmt::format("rank {} has failed: {}", rank, error.what()), rank});
    }
    if (world->courier != nullptr)
      world->courier->abandon(world_of(world->self), {error.error_class(), error.what()});
  }
}

}  // namespace troupe
