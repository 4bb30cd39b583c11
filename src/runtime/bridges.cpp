#include "runtime/bridges.h"

#include "runtime/process.h"

namespace troupe {

Bridges::Bridges(Process& process, Engine& engine) : process_(process), engine_(engine) {
  engine.progress.add(*this, Progress::Polling::on_request);
}

void Bridges::add(const World& bridge, const World& local) {
  origins_[bridge.number] = local.options.is_bridge && origins_.contains(local.number)
                                ? origins_.at(local.number)
                                : local.number;
}

std::vector<SendRequest*> Bridges::sends_in(const World& world,
                                            std::optional<Context> context) const {
  std::vector<SendRequest*> sends;
  for (Request* request : engine_.messaging.requests_under_way()) {
    if (!request->is_send || request->member->world != &world) continue;
    auto* send = static_cast<SendRequest*>(request);
    if (!context || family_of(send->header.envelope.context) == context) sends.push_back(send);
  }
  return sends;
}

void Bridges::await_sends(const World& world, std::optional<Context> context) {
  engine_.progress.block_until([&] { return sends_in(world, context).empty(); },
                               [&](Dependencies& dependencies) {
                                 for (SendRequest* send : sends_in(world, context))
                                   add_unless_done(dependencies, *send);
                               });
}

void Bridges::leave(World& world, std::string_view deed) {
  origins_.erase(world.number);
  const int rank = world.options.rank;
  process_.close_world(
      world, {ErrorClass::communicator,
              fmt::format("{} has {}", engine_.peers.own_card().description, deed), rank});
}

bool Bridges::leave_flushed() {
  const std::size_t count = origins_.size();
  for (const auto& [number, origin] : std::map(origins_)) {
    World* world = engine_.worlds.find(number);
    if (world != nullptr && world->use_count == 0 && sends_in(*world).empty() &&
        engine_.messaging.routes.flush())
      leave(*world, "disconnected");
  }
  return origins_.size() != count;
}

void Bridges::leave_unused() {
  if (std::ranges::none_of(origins_, [&](const auto& each) {
        return engine_.worlds.find(each.first)->use_count == 0;
      }))
    return;
  process_.network().flush();
  leave_flushed();
}

void Bridges::tick(Time /*now*/) {
  is_look_due_ = !empty();
  if (is_look_due_) engine_.progress.request_poll();
}

void Bridges::leave_all() {
  while (!empty()) {
    const std::shared_ptr<World> world =
        engine_.worlds.find(origins_.begin()->first)->shared_from_this();
    const World::Use use(*world);
    await_sends(*world);
    // What a send has left in a socket's queue counts as delivered, so this has no time limit.
    engine_.progress.wait_until([&] { return engine_.messaging.routes.flush(); });
    leave(*world, "finalized MPI");
  }
}

void Bridges::close_formed_from(const World& origin, const Failure& why) {
  for (const auto& [number, from] : std::map(origins_)) {
    if (from != origin.number) continue;
    process_.network().flush();
    if (origins_.erase(number) > 0)
      process_.close_world(*engine_.worlds.find(number), {why.error_class, why.text});
  }
}

}  // namespace troupe
