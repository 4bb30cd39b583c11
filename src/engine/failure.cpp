// How worlds begin and end in the engine, and how they and their communicators fail.
#include <algorithm>
#include <set>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {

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
  world.allowances = {allowance, allowance / 4};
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
      if (is_first) world.failure = why;
      world.is_troubled = true;
      forget_all(id);
      sweep_out_failures(id);
      if (is_first && world.courier != nullptr) world.courier->abandon(id, why);
      while (!ready_tasks_.empty()) ready_tasks_.pop().task.resume();
    });
  }
  std::erase_if(bad_news_, [&](const auto& news) { return news.first == id; });
  world = {{.self = world.self}, {}, true, {}, world.failure.value_or(why)};
  list_connections();
}

Directory& Engine::directory_of(PeerId peer) const {
  const WorldState& world = world_with(peer);
  if (world.directory == nullptr) throw world.failure.value().error();
  return *world.directory;
}

const Failure* Engine::look_up_failure(WorldId id, Context context) const {
  const WorldState& world = *worlds_[id];
  const auto revoked = world.revoked.find(family_of(context));
  // A lost member matters more than an earlier mistake, since a new communicator will not help.
  return world.failure || revoked == world.revoked.end() ? failure_of(id) : &revoked->second;
}

bool Engine::refuses(Request& request, PeerId peer, Context context) {
  const bool has_failed = failure_of(world_of(peer), context) != nullptr;
  if (has_failed) finish(request, true);
  return has_failed;
}

void Engine::on_lost(PeerId peer, std::string reason) {
  const int rank = rank_of(peer);
  std::string text = peer == self_in(world_of(peer))
                         ? fmt::format("rank {} has failed: {}", rank, reason)
                         : fmt::format("cannot reach rank {} of the world: {}", rank, reason);
  bad_news_.emplace_back(world_of(peer), Failure{ErrorClass::peer_lost, std::move(text), rank});
}

bool Engine::hear_bad_news() {
  // A peer that has left a failed world seems lost too, so the sentries' word comes first.
  std::vector<std::pair<WorldId, Failure>> all;
  for (WorldState* world : guarded_by_sentries_) {
    for (Failure& news : world->sentry->poll())
      all.emplace_back(world_of(world->self), std::move(news));
  }
  std::ranges::move(std::exchange(bad_news_, {}), std::back_inserter(all));
  for (const auto& [world, failure] : all) fail_world(world, failure);
  return !all.empty();
}

void Engine::fail_world(WorldId id, const Failure& failure) {
  WorldState& world = *worlds_[id];
  if (failure_ || world.directory == nullptr) return;
  guarded([&] {
    const bool is_first = !world.failure;
    if (is_first) world.failure = failure;
    world.is_troubled = true;
    if (world.sentry) world.sentry->spread(failure);
    if (failure.lost_rank == rank_of(world.self)) {
      forget_all(id);  // As they will forget us.
    } else if (failure.lost_rank != Failure::nobody) {
      forget(peer_in(id, failure.lost_rank));
    }
    if (!is_first) return;
    sweep_out_failures(id);
    // With no sentries, at least the peers that we wait for must hear, and drop what we sent.
    std::set<PeerId> partners;
    for (const Request* request : requests_underway()) partners.insert(request->peer);
    for (const PeerId peer : partners) {
      if (world_of(peer) == id) notify(peer, failure_kind, {}, to_bytes(failure));
    }
    if (world.courier != nullptr) world.courier->abandon(id, failure);
  });
}

void Engine::revoke(std::span<const PeerId> members, Context context, const Failure& failure) {
  const WorldId world = world_of(members.front());
  if (failure_ || failure_of(world, context) != nullptr) return;
  guarded([&] {
    for (const PeerId member : members) {
      if (member != self_in(world)) notify(member, revocation_kind, {context}, to_bytes(failure));
    }
    mark_revoked(world, context, failure);
  });
}

void Engine::mark_revoked(WorldId world, Context context, const Failure& failure) {
  worlds_[world]->is_troubled = true;
  if (worlds_[world]->revoked.try_emplace(family_of(context), failure).second)
    sweep_out_failures(world);
}

void Engine::sweep_out_failures(WorldId world) {
  for (ReceiveRequest* receive : matcher_.posted_receives()) {
    if (world_of(receive->peer) != world || failure_of(world, receive->link.key.context) == nullptr)
      continue;
    matcher_.withdraw(*receive);
    finish(*receive, true);
  }
  for (Message* message : matcher_.held_messages()) {
    if (world_of(message->peer) != world ||
        failure_of(world, message->header.envelope.context) == nullptr)
      continue;
    matcher_.release(*message);
    drop(*message);
  }
  lock_.wake_sleepers();
}

void Engine::forget(PeerId peer) {
  Peer& route = world_with(peer).peers.at(index_of(peer));
  route.is_lost = true;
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
