#include "diagnosis/deadlock_detector.h"

#include <algorithm>

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_between_probes{500};
constexpr std::chrono::seconds time_before_probe{2};
constexpr int ticks_to_widen = 2;
// A message has several sets of ranks, and must fit in one eager message.
constexpr int most_ranks = 8192;

bool waits_only_for(const std::map<int, WaitState>& suspects, const WaitState& state) {
  return std::ranges::all_of(state.waits_for.ranks(),
                             [&](int rank) { return suspects.contains(rank); });
}

}  // namespace

DeadlockDetector::DeadlockDetector(Engine& engine, const WaitTracker& waits,
                                   const ExitWatcher& exits)
    : engine_(engine), waits_(waits), exits_(exits) {
  engine.messaging.control.subscribe<ProbeMessage>([this](Member& sender, ProbeMessage& message) {
    inbox_.push_back({sender.own_world, sender.rank, std::move(message)});
    engine_.progress.request_poll();
    return true;
  });
}

void DeadlockDetector::send(World& world, int rank, const ProbeMessage& message) {
  engine_.messaging.control.send(*world.find_rank(rank), message);
}

void DeadlockDetector::tick(Time now, Duration waited) {
  if (probe_) {
    Probe& probe = *probe_;
    const bool is_stale = probe.episode != waits_.episode() || probe.world->failure ||
                          probe.loss_count != probe.world->losses.size();
    const bool has_widened = probe.phase == Phase::widening && --probe.ticks_left == 0;
    if (is_stale || (has_widened && !advance(probe))) probe_.reset();
    return;
  }
  if (waited < time_before_probe || now < next_probe_) return;
  next_probe_ = now + time_between_probes;
  World* world = waits_.awaited_world();
  if (world == nullptr || world->options.size > most_ranks || world->options.is_partial) return;
  WaitState own = waits_.state_in(*world);
  if (own.is_finalizing) return;
  Probe& probe =
      probe_.emplace(Probe{world->shared_from_this(), own.episode, world->losses.size()});
  if (!take_answer(probe, world->options.rank, std::move(own))) probe_.reset();
}

bool DeadlockDetector::read_messages() {
  if (inbox_.empty()) return false;
  for (auto& [number, rank, message] : std::exchange(inbox_, {})) {
    World* world = engine_.worlds.find(number);
    if (world == nullptr || world->failure || world->options.is_partial) continue;
    if (message.action == ProbeMessage::question) {
      if (exits_.on_being_awaited && !message.counted.bits.empty()) exits_.on_being_awaited();
      send(*world, rank,
           {ProbeMessage::answer, message.number, {}, waits_.state_in(*world, message.counted)});
    } else if (message.action == ProbeMessage::verdict) {
      if (message.number == waits_.episode()) fail_waiters(message.report);
    } else if (probe_ && probe_->world.get() == world && message.number == asking_count_ &&
               probe_->unanswered.erase(rank) > 0 &&
               !take_answer(*probe_, rank, std::move(message.state))) {
      probe_.reset();
    }
  }
  return true;
}

void DeadlockDetector::ask(Probe& probe, const std::set<int>& ranks, const RankSet& counted) {
  probe.unanswered = ranks;
  ++asking_count_;
  for (const int rank : ranks)
    send(*probe.world, rank, {ProbeMessage::question, asking_count_, counted});
}

bool DeadlockDetector::take_answer(Probe& probe, int rank, WaitState state) {
  const auto earlier = probe.suspects.find(rank);
  if (probe.phase == Phase::following) {
    const bool is_senior = rank < probe.world->options.rank && !state.is_finalizing;
    if (state.outlook == WaitState::moving || is_senior) return false;
    if (state.outlook == WaitState::stalled) probe.least = WaitState::stalled;
  } else if (probe.phase != Phase::widening) {
    const WaitState& before = earlier->second;
    const bool has_moved = probe.phase == Phase::recounting &&
                           (state.sent != before.sent || state.received != before.received);
    if (has_moved || state.episode != before.episode || state.outlook < probe.least ||
        !waits_only_for(probe.suspects, state))
      return false;
  }
  if (state.outlook >= probe.least) probe.suspects[rank] = std::move(state);
  return !probe.unanswered.empty() || advance(probe);
}

bool DeadlockDetector::advance(Probe& probe) {
  if (probe.phase == Phase::following) return follow(probe);
  if (probe.phase == Phase::recounting) {
    conclude(probe);
    return false;
  }
  if (probe.phase == Phase::widening && !narrow(probe)) return false;
  probe.phase = probe.phase == Phase::widening ? Phase::counting : Phase::recounting;
  std::set<int> ranks;
  RankSet counted;
  for (const auto& suspect : probe.suspects) counted.insert(*ranks.insert(suspect.first).first);
  ask(probe, ranks, counted);
  return true;
}

// It asks the lowest ranks first, and no more than have answered, since most probes end early.
bool DeadlockDetector::follow(Probe& probe) {
  const int size = probe.world->options.size;
  const auto is_new = [&](int rank) {
    return rank < size && !probe.suspects.contains(rank) &&
           probe.world->find_rank(rank)->loss == nullptr;
  };
  std::set<int> ranks;
  for (const auto& suspect : probe.suspects) {
    for (const int rank : suspect.second.waits_for.ranks()) {
      if (is_new(rank)) ranks.insert(rank);
    }
  }
  while (ranks.size() > probe.suspects.size()) ranks.erase(std::prev(ranks.end()));
  if (ranks.empty()) {
    if (probe.least == WaitState::stalled && warned_episode_ == probe.episode) return false;
    probe.phase = Phase::widening;
    probe.ticks_left = ticks_to_widen;
    for (int rank = 0; rank < size; ++rank) {
      if (is_new(rank)) ranks.insert(rank);
    }
    if (ranks.empty()) return advance(probe);
  }
  ask(probe, ranks);
  return true;
}

// Leaves the suspects that only other suspects could release. The lowest of them makes the report.
bool DeadlockDetector::narrow(Probe& probe) {
  std::map<int, WaitState>& suspects = probe.suspects;
  for (std::size_t count = 0; count != suspects.size();) {
    count = suspects.size();
    std::erase_if(suspects,
                  [&](auto& suspect) { return !waits_only_for(suspects, suspect.second); });
  }
  const auto lowest = std::ranges::find(suspects, false,
                                        [](auto& suspect) { return suspect.second.is_finalizing; });
  return lowest != suspects.end() && lowest->first == probe.world->options.rank;
}

void DeadlockDetector::conclude(const Probe& probe) {
  std::uint32_t in_flight = 0;
  for (const auto& suspect : probe.suspects)
    in_flight += suspect.second.sent - suspect.second.received;
  if (in_flight != 0) return;
  if (probe.least == WaitState::stalled) {
    warned_episode_ = probe.episode;
    return log_line(
        fmt::format("warning: possible deadlock: these ranks have waited {} s for each other, and "
                    "go on waiting "
                    "because another thread or a new call could yet send{}",
                    WaitTracker::time_to_be_stalled.count(), report_on(probe.suspects)));
  }
  std::string report = "deadlock: these ranks wait only for each other, and nothing is in flight" +
                       report_on(probe.suspects);
  if (std::exchange(warned_episode_, probe.episode) != probe.episode) log_line(report);
  report.resize(std::min(report.size(), Failure::most_text_bytes));
  for (const auto& [rank, state] : probe.suspects)
    send(*probe.world, rank,
         {.action = ProbeMessage::verdict, .number = state.episode, .report = report});
}

void DeadlockDetector::fail_waiters(const std::string& report) {
  const Failure failure{ErrorClass::deadlock, report};
  engine_.progress.latest_deadlock = failure;
  for (Waiter* waiter = engine_.progress.first_waiter; waiter != nullptr; waiter = waiter->next()) {
    ++waiter->verdict_count;
    for (const Dependency& dependency : waiter->dependencies()) {
      using enum Dependency::Kind;
      const CommunicatorRecord* record = engine_.faults.record_of(dependency.context);
      if (dependency.request != nullptr) {
        engine_.messaging.cancellation.call_off(*dependency.request);
      } else if (dependency.kind == collective || dependency.kind == window ||
                 dependency.kind == send || dependency.kind == receive) {
        engine_.faults.revocations.revoke(
            *dependency.member->world,
            record != nullptr ? record->members() : std::vector{this_process}, dependency.context,
            failure);
      }
    }
  }
}

}  // namespace troupe
