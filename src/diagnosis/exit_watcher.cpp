#include "diagnosis/exit_watcher.h"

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
    } else {
      exiting_[sender.own_world].insert(sender.rank);
    }
    return true;
  });
}

void ExitWatcher::tick(Time now, Duration waited) {
  forget_those_gone();
  const bool has_waited = waited >= time_before_checking_waits;
  if (on_being_awaited) {
    if (is_awaited_) on_being_awaited();
    if (has_waited) announce_exit();
  } else if (!exiting_.empty()) {
    if (has_waited) check_waits();
    check_polling(now);
  }
}

void ExitWatcher::forget_those_gone() {
  for (auto each = exiting_.begin(); each != exiting_.end();) {
    World* world = engine_.worlds.find(each->first);
    std::erase_if(each->second, [&](int rank) {
      return world == nullptr || world->failure || world->find_rank(rank)->is_cut_off;
    });
    each = each->second.empty() ? exiting_.erase(each) : std::next(each);
  }
}

void ExitWatcher::announce_exit() {
  for (World* world : waits_.awaited_worlds()) {
    std::set<int>& exiting = exiting_[world->number];
    if (!exiting.insert(world->options.rank).second) continue;
    for (auto& [rank, member] : world->members()) {
      if (!exiting.contains(rank)) engine_.messaging.control.send(member, Exit{false});
    }
  }
}

// No thread can help a call that waits only for ranks that are exiting, so this needs no probe.
void ExitWatcher::check_waits() {
  Member* awaited = nullptr;
  for (World* world : waits_.awaited_worlds()) {
    const auto exiting = exiting_.find(world->number);
    if (exiting == exiting_.end()) return;
    for (const int rank : waits_.state_in(*world).waits_for.ranks()) {
      if (rank == world->options.rank) continue;
      if (!exiting->second.contains(rank)) return;
      if (awaited == nullptr) awaited = world->find_rank(rank);
    }
  }
  if (awaited != nullptr) engine_.messaging.control.send(*awaited, Exit{true});
}

// A rank that polls does not say what it waits for. If it gets nothing for long, in any world,
// assume that it waits for the exiting rank.
void ExitWatcher::check_polling(Time now) {
  std::uint64_t message_count = engine_.areas.resume_count();
  for (const std::shared_ptr<World>& world : engine_.worlds.all_open()) {
    for (const auto& [rank, member] : world->members())
      message_count += member.messages_sent + member.messages_matched;
  }
  const bool has_paused = now - std::exchange(polling_.latest, now) > longest_pause_in_polling;
  if (std::exchange(polling_.message_count, message_count) != message_count || has_paused ||
      engine_.progress.first_waiter != nullptr)
    polling_.since = now;
  if (now - polling_.since <= time_to_poll) return;
  const auto& [number, ranks] = *exiting_.begin();
  engine_.messaging.control.send(*engine_.worlds.find(number)->find_rank(*ranks.begin()),
                                 Exit{true});
}

}  // namespace troupe
