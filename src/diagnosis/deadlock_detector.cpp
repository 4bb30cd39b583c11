#include "diagnosis/deadlock_detector.h"

#include <algorithm>

namespace troupe {
namespace {

constexpr std::chrono::milliseconds time_between_probes{500};
constexpr std::chrono::seconds time_before_probe{2};
constexpr int ticks_to_widen = 2;
// Suspects answer at once, but one that forwards for them may since have left MPI.
constexpr int ticks_to_count = 100;

// The members that could end that member's wait.
std::vector<MemberName> wait_for_set(MemberName member, const ProbeAnswer& answer) {
  std::vector<MemberName> members;
  for (const int rank : answer.state.waits_for.ranks()) members.push_back({member.world, rank});
  for (const ProbeAnswer::Alias& alias : answer.aliases) {
    if (alias.is_waiting) members.push_back(alias.name);
  }
  return members;
}

bool waits_only_for(const ProbeAnswers& suspects, MemberName member, const ProbeAnswer& answer) {
  return std::ranges::all_of(wait_for_set(member, answer),
                             [&](MemberName other) { return suspects.contains(other); });
}

}  // namespace

void DeadlockDetector::Probe::learn_worlds(const ProbeAnswer& answer,
                                           const ProbeMessage::Path& path) {
  if (path.size() >= ProbeAnswer::most_worlds) return;
  for (const ProbeAnswer::Alias& alias : answer.aliases) {
    if (!worlds.contains(alias.name.world))
      worlds[alias.name.world] = {std::min(alias.world_size, ProbeAnswer::most_ranks), path};
  }
}

ProbeMessage::Path DeadlockDetector::Probe::path_to(MemberName member) const {
  ProbeMessage::Path path = worlds.at(member.world).path;
  path.push_back(member);
  return path;
}

void DeadlockDetector::tick(Time now, Duration waited) {
  router_.tick();
  if (probe_) {
    Probe& probe = *probe_;
    const bool is_overdue = probe.ticks_left == 1;
    if (probe.ticks_left > 0) --probe.ticks_left;
    if (probe.episode != waits_.episode() ||
        (is_overdue && (probe.phase != Phase::widening || !widen(probe))))
      end_probe();
  } else if (waited >= time_before_probe && now >= next_probe_) {
    next_probe_ = now + time_between_probes;
    start_probe();
  }
}

void DeadlockDetector::start_probe() {
  const std::vector<World*> worlds = waits_.awaited_worlds();
  if (worlds.empty()) return;
  ProbeAnswer own = ProbeAnswer::of(*worlds.front(), waits_);
  if (own.state.outlook == WaitState::moving || own.state.is_finalizing) return;
  Probe& probe = probe_.emplace(Probe{own.home, own.state.episode});
  probe.learn_worlds(own, {});
  const MemberName member = own.aliases.front().name;
  if (!take_answer(probe, member, std::move(own))) end_probe();
}

void DeadlockDetector::end_probe() {
  router_.forget_questions();
  probe_.reset();
}

bool DeadlockDetector::read_messages() {
  if (!router_.has_messages()) return false;
  for (ProbeRouter::Received& received : router_.take_messages()) {
    ProbeMessage& message = received.message;
    if (message.action == ProbeMessage::question) {
      if (exits_.on_being_awaited && !message.counted.bits.empty()) exits_.on_being_awaited();
      router_.reply(received, ProbeAnswer::of(*received.sender->world, waits_, message.counted));
    } else if (message.action == ProbeMessage::verdict) {
      if (message.number == waits_.episode()) fail_waiters(message.report);
    } else if (probe_) {
      const auto asked = probe_->unanswered.extract(message.number);
      if (asked && !take_answer(*probe_, asked.mapped(), std::move(message.answer))) end_probe();
    }
  }
  return true;
}

// Begins a round. In one that counts, each is told which members of its world are asked.
void DeadlockDetector::ask(Probe& probe, const std::set<MemberName>& members) {
  std::map<std::uint64_t, RankSet> counted;
  if (probe.phase >= Phase::counting) {
    for (const MemberName member : members) counted[member.world].insert(member.rank);
  }
  router_.forget_questions();
  probe.unanswered.clear();
  for (const MemberName member : members)
    probe.unanswered[router_.ask(probe.path_to(member), counted[member.world])] = member;
}

bool DeadlockDetector::take_answer(Probe& probe, MemberName member, ProbeAnswer answer) {
  const WaitState& state = answer.state;
  if (probe.phase == Phase::following) {
    const bool is_senior = answer.home < probe.home && !state.is_finalizing;
    if (state.outlook == WaitState::moving || is_senior) return false;
    if (state.outlook == WaitState::stalled) probe.least = WaitState::stalled;
  } else if (probe.phase != Phase::widening) {
    const WaitState& before = probe.suspects.at(member).state;
    const bool has_moved = probe.phase == Phase::recounting &&
                           (state.sent != before.sent || state.received != before.received);
    if (has_moved || state.episode != before.episode || state.outlook < probe.least ||
        !waits_only_for(probe.suspects, member, answer))
      return false;
  }
  if (state.outlook >= probe.least) {
    probe.learn_worlds(answer, probe.path_to(member));
    probe.suspects[member] = std::move(answer);
  }
  return !probe.unanswered.empty() || advance(probe);
}

bool DeadlockDetector::advance(Probe& probe) {
  if (probe.phase == Phase::following) return follow(probe);
  if (probe.phase == Phase::widening) return widen(probe);
  if (probe.phase == Phase::counting) {
    count(probe, Phase::recounting);
    return true;
  }
  conclude(probe);
  return false;
}

// It asks the lowest members first, and no more than have answered, since most probes end early.
bool DeadlockDetector::follow(Probe& probe) {
  std::set<MemberName> members;
  for (const auto& [suspect, answer] : probe.suspects) {
    for (const MemberName member : wait_for_set(suspect, answer)) {
      if (probe.suspects.contains(member)) continue;
      if (!probe.worlds.contains(member.world)) return false;
      members.insert(member);
    }
  }
  while (members.size() > probe.suspects.size()) members.erase(std::prev(members.end()));
  if (!members.empty()) {
    ask(probe, members);
    return true;
  }
  if (probe.least == WaitState::stalled && warned_episode_ == probe.episode) return false;
  probe.phase = Phase::widening;
  return widen(probe);
}

// It goes on to every world that a blocked member's process is in. All the probes of one deadlock
// then find the same suspects, and so agree on who reports it.
bool DeadlockDetector::widen(Probe& probe) {
  std::set<MemberName> members;
  for (auto& [name, world] : probe.worlds) {
    if (std::exchange(world.is_widened, true)) continue;
    for (int rank = 0; rank < world.size; ++rank) {
      if (!probe.suspects.contains({name, rank})) members.insert({name, rank});
    }
  }
  if (!members.empty()) {
    probe.ticks_left = ticks_to_widen;
    ask(probe, members);
    return true;
  }
  if (!narrow(probe)) return false;
  count(probe, Phase::counting);
  return true;
}

// Leaves the suspects that only other suspects could release. The lowest of them makes the report.
bool DeadlockDetector::narrow(Probe& probe) {
  ProbeAnswers& suspects = probe.suspects;
  for (std::size_t count = 0; count != suspects.size();) {
    count = suspects.size();
    // A job's MPI_Finalize ends unless one of its ranks never gets there.
    std::set<std::uint64_t> held_up;
    for (const auto& [member, answer] : suspects) {
      if (!answer.state.is_finalizing) held_up.insert(member.world);
    }
    std::erase_if(suspects, [&](const auto& suspect) {
      const auto& [member, answer] = suspect;
      return (answer.state.is_finalizing && !held_up.contains(answer.home.world)) ||
             !waits_only_for(suspects, member, answer);
    });
  }
  std::optional<MemberName> lowest;
  for (const auto& [member, answer] : suspects) {
    if (!answer.state.is_finalizing) lowest = std::min(answer.home, lowest.value_or(answer.home));
  }
  return lowest == probe.home;
}

void DeadlockDetector::count(Probe& probe, Phase phase) {
  probe.phase = phase;
  probe.ticks_left = ticks_to_count;
  std::set<MemberName> members;
  for (const auto& suspect : probe.suspects) members.insert(suspect.first);
  ask(probe, members);
}

void DeadlockDetector::conclude(const Probe& probe) {
  std::uint32_t in_flight = 0;
  for (const auto& [member, answer] : probe.suspects)
    in_flight += answer.state.sent - answer.state.received;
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

  // One verdict for each process, the farthest first: once its own call has failed, a process may
  // leave MPI and forward nothing more.
  std::multimap<std::size_t, MemberName, std::greater<>> by_distance;
  std::set<MemberName> homes;
  for (const auto& [member, answer] : probe.suspects) {
    if (homes.insert(answer.home).second)
      by_distance.emplace(probe.worlds.at(member.world).path.size(), member);
  }
  for (const auto& [distance, member] : by_distance)
    router_.send_verdict(probe.path_to(member), probe.suspects.at(member).state.episode, report);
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
