// What a lost member or a failed world does to the requests and the messages that involve it.
#include <algorithm>
#include <set>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

constexpr int most_polls_for_last_words = 256;
constexpr std::chrono::milliseconds time_for_sentries{250};

}  // namespace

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

void Engine::strike_off(Ledger& ledger) {
  ledgers_.remove(ledger);
  if (!is_troubled(ledger.world())) return;
  for (const Context key : {ledger.context(), for_collectives(ledger.context())})
    schedule_expiry(ledger.world(), key, true);
}

const Ledger* Engine::ledger_of(Context context) const { return ledgers_.find(family_of(context)); }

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
    const bool is_ripe = recent_time_ >= each.due ||
                         !std::ranges::all_of(losses_in(each.world), &Failure::is_departure);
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
  const bool cuts_off_transfer = std::ranges::count(requests_underway(), peer, &Request::peer) > 0;
  salvage_parcels(peer);
  forget(peer);
  // These come first, as any revocation sweeps out the receives that they must see.
  for (const auto& [context, ledger] : ledgers_.all()) {
    if (ledger->world() == id && ledger->defers(failure)) apply_loss(*ledger, failure);
  }
  apply_deferred_loss_to_pending(peer, cuts_off_transfer);
  for (const auto& [context, ledger] : ledgers_.all()) {
    if (ledger->world() != id) continue;
    // It may have died before it had told everybody.
    const auto revoked = world.revoked.find(context);
    if (revoked != world.revoked.end() && revoked->second.teller == peer)
      tell_of_revocation(ledger->members(), context, revoked->second.failure);
    if (!ledger->defers(failure)) apply_loss(*ledger, failure);
  }
  act_on_revocations();
  sweep_out_failures(id);
  if (world.courier != nullptr) world.courier->abandon(id, failure);
}

void Engine::apply_loss(Ledger& ledger, const Failure& loss) {
  WorldState& world = *worlds_[ledger.world()];
  const PeerId peer = peer_in(ledger.world(), loss.lost_rank);
  const bool is_member = ledger.has_member(peer);
  if (is_member) ledger.lost.push_back(peer);
  if (ledger.defers(loss)) return;
  if (world.is_tolerant && !ledger.terms.is_brittle) {
    if (is_member) mark_revoked(world.self, for_collectives(ledger.context()), loss);
  } else if (!ledger.terms.circle || ledger.terms.circle->contains(peer)) {
    mark_revoked(world.self, ledger.context(), loss);
    // A lost member matters more than an earlier mistake, since a new communicator will not help.
    Failure& kept = world.revoked.at(ledger.context()).failure;
    if (kept.lost_rank == Failure::nobody) kept = loss;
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
      claimed_offers_.insert(message);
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
  forget_credit(peer);
  std::erase_if(cancels_, [&](const auto& cancel) { return cancel.second->peer == peer; });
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
