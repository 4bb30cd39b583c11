#include "engine/worlds.h"

#include "engine/engine.h"

namespace troupe {

std::shared_ptr<World> Worlds::form(bool is_launched) {
  engine_.progress.check_not_broken();
  const WorldNumber number = is_launched ? launched_world : ++last_number_;
  const auto world = worlds_[number] = std::make_shared<World>(engine_, number);
  note_change();
  return world;
}

void Worlds::open(World& world) {
  engine_.progress.check_not_broken();
  if (std::exchange(world.state, World::State::open) == World::State::forming)
    FlowControl::share_out(world);
  note_change();
  engine_.messaging.admit_early_arrivals(world);
}

void Worlds::close(World& world, const Failure& why) {
  if (world.state == World::State::closed) return;
  const auto closing = worlds_.at(world.number);
  if (!engine_.progress.is_broken())
    engine_.progress.guarded([&] { engine_.faults.close(world, why); });
  if (!world.failure) world.failure = why;
  world.has_failures = true;
  world.state = World::State::closed;
  world.revoked.clear();
  world.options.node_of = [&world](int /*rank*/) -> std::uint64_t { throw world.failure->error(); };
  world.options.agreed_node_of = nullptr;
  for (const auto& [rank, member] : world.members()) engine_.peers.unlist(member.peer);
  worlds_.erase(world.number);
  recent_ = nullptr;
  note_change();
}

World* Worlds::look_up(WorldNumber number) {
  const auto found = worlds_.find(number);
  return found == worlds_.end() ? nullptr : recent_ = found->second.get();
}

std::vector<std::shared_ptr<World>> Worlds::all_open() const {
  std::vector<std::shared_ptr<World>> all;
  for (const auto& [number, world] : worlds_) {
    if (world->state == World::State::open) all.push_back(world);
  }
  return all;
}

// The process waits as its most crowded world would have it.
void Worlds::note_change() {
  const WaitPolicy* least = nullptr;
  engine_.peers.expects_newcomers = false;
  for (const auto& [number, world] : worlds_) {
    const bool is_forming = world->state == World::State::forming;
    engine_.peers.expects_newcomers |=
        (is_forming && number != launched_world) || world->options.is_partial;
    const WaitPolicy& policy = world->options.wait_policy;
    if (!is_forming && (least == nullptr || policy.yield < least->yield)) least = &policy;
  }
  engine_.progress.set_wait_policy(least != nullptr ? *least : WaitPolicy());
}

}  // namespace troupe
