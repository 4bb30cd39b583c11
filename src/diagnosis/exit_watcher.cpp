#include "diagnosis/exit_watcher.h"

#include <algorithm>

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_before_checking_waits{500};
constexpr std::chrono::seconds longest_pause_in_polling{2};
constexpr std::chrono::seconds time_to_poll{10};

}  // namespace

ExitWatcher::ExitWatcher(Engine& engine, const WaitTracker& waits)
    : engine_(engine), waits_(waits) {
  engine.messaging.control.subscribe<Exit>([this](Member& sender, Exit message) {
    if (message.is_awaited) {
      is_awaited_ = true;
    } else if (!world_ || world_.get() == sender.world) {
      world_ = sender.world->shared_from_this();
      exiting_.insert(sender.rank);
    }
    return true;
  });
}

void ExitWatcher::tick(Time now, Duration waited) {
  if (is_awaited_ && on_being_awaited) on_being_awaited();
  if (waited >= time_before_checking_waits && (on_being_awaited || !exiting_.empty()))
    check_waits();
  if (!exiting_.empty() && !on_being_awaited) check_polling(now);
}

// No thread can help a call that waits only for ranks that are exiting, so this needs no probe.
void ExitWatcher::check_waits() {
  World* world = waits_.awaited_world();
  if (world == nullptr || (world_ && world_.get() != world)) return;
  world_ = world->shared_from_this();
  const int own_rank = world->options.rank;
  ControlMessages& control = engine_.messaging.control;
  if (on_being_awaited) {
    if (!exiting_.insert(own_rank).second) return;
    for (auto& [rank, member] : world->members()) {
      if (!exiting_.contains(rank)) control.send(member, Exit{false});
    }
    return;
  }
  std::vector<int> awaited = waits_.state_in(*world).waits_for.ranks();
  std::erase(awaited, own_rank);
  if (!awaited.empty() &&
      std::ranges::all_of(awaited, [&](int rank) { return exiting_.contains(rank); }))
    control.send(*world->find_rank(awaited.front()), Exit{true});
}

// A rank that polls does not say what it waits for. If it gets nothing for long, assume that it
// waits for the exiting rank.
void ExitWatcher::check_polling(Time now) {
  if (world_->failure) return;
  std::uint64_t message_count = engine_.areas.resume_count();
  for (const auto& [rank, member] : world_->members())
    message_count += member.messages_sent + member.messages_matched;
  const bool has_paused = now - std::exchange(polling_.latest, now) > longest_pause_in_polling;
  if (std::exchange(polling_.message_count, message_count) != message_count || has_paused ||
      engine_.progress.first_waiter != nullptr)
    polling_.since = now;
  if (now - polling_.since > time_to_poll)
    engine_.messaging.control.send(*world_->find_rank(*exiting_.begin()), Exit{true});
}

}  // namespace troupe
