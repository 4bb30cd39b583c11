// How worlds begin and end in the engine.
#include <algorithm>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {

// Requests may be gone by now.
Engine::~Engine() {
  worlds_.clear();
  for (Message* message : matcher_.held_messages()) discard(*message);
  for (const auto& [message, fetch] : prefetches_) {
    if (fetch.successor != nullptr) discard(*fetch.message);
  }
  for (const auto& overtaker : overtakers_) discard(*overtaker.second);
}

void Engine::connect(Network network) {
  if (failure_) std::rethrow_exception(failure_);
  const WorldId id = world_of(network.self);
  worlds_.resize(std::max<std::size_t>(worlds_.size(), id + 1));
  WorldState& world = *(worlds_[id] = std::make_unique<WorldState>(WorldState{std::move(network)}));
  world.peers.resize(world.peer_count);
  share_out_credit(world);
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

}  // namespace troupe
