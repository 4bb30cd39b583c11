#include "diagnosis/wait_tracker.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace troupe {
namespace {

constexpr std::size_t most_dependencies_described = 4;
constexpr std::size_t most_calls_described = 6;
constexpr std::chrono::seconds time_before_explaining{1};

// The sends and receives of the tasks that are under way.
class Steps {
 public:
  explicit Steps(const Dependencies& steps) {
    for (const Dependency& step : steps)
      by_family_[family_of(step.context)].emplace(step.tag, &step);
  }

  // For a dependency that a task works for: adds the peers of that task's steps. Returns whether
  // any step is on the dependency's communicator.
  bool add_awaited(const Dependency& dependency, RankSet& awaited) {
    const Context family = dependency.kind == Dependency::Kind::agreement
                               ? internal_context(dependency.context, InternalUse::agreement)
                               : family_of(dependency.context);
    const auto found = by_family_.find(family);
    if (found == by_family_.end()) return false;
    const std::multimap<std::int32_t, const Dependency*>& steps = found->second;
    if (dependency.kind == Dependency::Kind::collective) {
      for (auto [step, end] = steps.equal_range(dependency.tag); step != end; ++step)
        awaited.insert(step->second->member->rank);
    } else if ((dependency.kind == Dependency::Kind::agreement ||
                dependency.kind == Dependency::Kind::window) &&
               listed_.insert(family).second) {
      for (const auto& [tag, step] : steps) {
        if (dependency.kind == Dependency::Kind::agreement || !step->has_any_source)
          awaited.insert(step->member->rank);
      }
    }
    return true;
  }
  void begin_call() { listed_.clear(); }

 private:
  std::map<Context, std::multimap<std::int32_t, const Dependency*>> by_family_;
  std::set<Context> listed_;  // The families whose every step has been added for this call.
};

// For each world that a call waits in, the ranks that its tasks wait for.
using AwaitedRanks = std::map<WorldNumber, RankSet>;

// Names those that are not in the world whose ranks number the report.
std::string describe_awaited_elsewhere(Engine& engine, const AwaitedRanks& awaited,
                                       const World& home) {
  std::vector<std::string> titles;
  std::size_t count = 0;
  for (const auto& [number, ranks] : awaited) {
    World* world = engine.worlds.find(number);
    if (world == nullptr || world == &home) continue;
    for (const int rank : ranks.ranks()) {
      if (rank != world->options.rank && ++count <= most_dependencies_described)
        titles.push_back(world->find_rank(rank)->title());
    }
  }
  if (count > titles.size()) titles.push_back(fmt::format("{} more", count - titles.size()));
  return count == 0 ? "" : fmt::format(", and so for {}", fmt::join(titles, " and "));
}

// Empty unless a send would have ended, had its receiver had room to hold the message.
std::string explain_lack_of_credit(const Snapshot& snapshot, const AwaitedRanks& awaited) {
  for (const Request* request : snapshot.under_way) {
    const World& world = *request->member->world;
    if (!request->is_send || !awaited.contains(world.number) ||
        static_cast<const SendRequest*>(request)->header.kind != Header::Kind::uncredited_request)
      continue;
    return fmt::format(
        " ({} has no room for more unexpected messages; post its receives "
        "earlier, or raise TROUPE_UNEXPECTED_LIMIT, which is {} bytes)",
        request->member->title(), world.options.unexpected_limit);
  }
  return "";
}

void count_messages(const Snapshot& snapshot, World& world, const RankSet& counted,
                    WaitState& state) {
  std::set<const Member*> among;
  for (const int rank : counted.ranks()) {
    const Member* member = world.find_rank(rank);
    if (member == nullptr) continue;
    state.sent += member->messages_sent + member->controls_sent;
    state.received += member->messages_matched + member->controls_heard;
    among.insert(member);
  }
  for (const Request* request : snapshot.under_way)
    state.sent += among.contains(request->member) ? 1U : 0U;
  for (const auto* messages : {&snapshot.unexpected, &snapshot.claimed}) {
    for (const Message* message : *messages) {
      if (among.contains(message->member) && Messaging::holds_up_sender(*message)) ++state.received;
    }
  }
}

}  // namespace

Duration WaitTracker::tick(Time now) {
  last_tick_ = now;
  Time latest;
  for (Waiter* waiter = engine_.progress.first_waiter; waiter != nullptr; waiter = waiter->next()) {
    if (waiter->since == Time()) waiter->since = now;
    latest = std::max(latest, waiter->since);
    if (now - waiter->since > time_before_explaining && !waiter->is_explained)
      explain_delay(*waiter);
  }
  return engine_.progress.first_waiter == nullptr ? Duration() : now - latest;
}

// A call that has failed cannot return while a peer might yet read its buffer.
void WaitTracker::explain_delay(Waiter& waiter) const {
  std::set<Context> families;
  for (const Dependency& each : waiter.dependencies()) {
    const Failure* failure =
        each.member != nullptr ? each.member->world->failure_of(each.context) : nullptr;
    if (failure != nullptr && failure->error_class == ErrorClass::not_same)
      families.insert(family_of(each.context));
  }
  if (families.empty()) return;
  for (const Dependency& send : Snapshot(engine_).pending) {
    const World& world = *send.member->world;
    const Failure* failure = world.failure_of(send.context);
    if (failure == nullptr || !families.contains(family_of(send.context))) continue;
    waiter.is_explained = true;
    const auto name = [&](const Member& member) {
      return world.options.is_bridge ? member.title() : fmt::format("rank {}", member.rank);
    };
    return log_line(fmt::format("{}: {} has failed, and will return when {} is back in MPI: {}",
                                name(world.self()), waiter.caller.name, name(*send.member),
                                failure->text));
  }
}

std::vector<World*> WaitTracker::awaited_worlds() const {
  const auto is_with_a_peer = [](const Dependency& each) {
    return each.kind != Dependency::Kind::other;
  };
  std::map<WorldNumber, World*> by_number;
  for (const Waiter* waiter = engine_.progress.first_waiter; waiter != nullptr;
       waiter = waiter->next()) {
    const Dependencies dependencies = waiter->dependencies();
    if (by_number.empty() && (dependencies.empty() || !is_with_a_peer(dependencies.front())))
      return {};
    for (const Dependency& each : dependencies) {
      if (is_with_a_peer(each)) by_number[each.member->world->number] = each.member->world;
    }
  }
  std::vector<World*> worlds;
  for (const auto& [number, world] : by_number) {
    if (world->failure) return {};
    worlds.push_back(world);
  }
  return worlds;
}

std::uint64_t WaitTracker::episode() const {
  std::uint64_t episode = 0;
  for (const Waiter* waiter = engine_.progress.first_waiter; waiter != nullptr;
       waiter = waiter->next())
    episode = hash_together(episode,
                            static_cast<std::uint64_t>(waiter->since.time_since_epoch().count()));
  return episode;
}

std::string WaitTracker::describe(const Dependency& dependency) const {
  using enum Dependency::Kind;
  const CommunicatorRecord* record = engine_.faults.record_of(dependency.context);
  const std::string where = record != nullptr ? record->title() : "a communicator";
  const std::string tag = dependency.tag == any ? "any tag" : fmt::format("tag {}", dependency.tag);
  std::string peer;
  if (const Member* member = dependency.member)
    peer = record != nullptr ? record->title_of(*member) : member->title();
  if (dependency.has_any_source) peer = "any source";
  switch (dependency.kind) {
    case receive:
    case probe:
      return fmt::format("a message from {}, {}, on {}", peer, tag, where);
    case send:
      return fmt::format("{} to receive its message, {}, on {}", peer, tag, where);
    case collective: {
      const CollectiveHistory::Entry* entry =
          record == nullptr ? nullptr : record->history.find(dependency.tag);
      if (entry == nullptr) return "a collective on " + where;
      return record->title_of_call(entry->arguments().call, dependency.tag);
    }
    case agreement:
      return "all survivors of " + where;
    case window:
      return "other members of " + where;
    case end_of_job:
      return "the other ranks to finalize";
    case other:
      return "a transfer that is under way, or the program itself";
  }
  return "";
}

void WaitTracker::add_wait_for_set(const Dependency& dependency, RankSet& ranks) const {
  World& world = *dependency.member->world;
  const auto add = [&](const Member& member) {
    if (!member.is_cut_off) ranks.insert(member.rank);
  };
  const CommunicatorRecord* record = engine_.faults.record_of(dependency.context);
  // In a program that expects failures, any member may be about to revoke the communicator.
  if (record != nullptr && (dependency.has_any_source || world.options.is_tolerant)) {
    for (const PeerId peer : record->members()) add(world.member(peer));
  } else if (dependency.has_any_source) {
    for (const auto& [rank, member] : world.members()) add(member);
  } else {
    add(*dependency.member);
  }
}

WaitState WaitTracker::state_in(World& world, const World& home, const RankSet& counted) const {
  WaitState state{.absence = "outside MPI, or in a call that does not wait", .episode = episode()};
  if (engine_.progress.first_waiter == nullptr) return state;

  // A task that is not waited for may still send what a peer waits for.
  const Snapshot snapshot(engine_);
  Dependencies steps = snapshot.pending;
  std::erase_if(steps, [&](const Dependency& step) { return step.request->join == nullptr; });
  // A wildcard waits for a whole communicator, so each is added only once.
  std::set<std::pair<Context, const Member*>> added;
  const auto add_new_ranks = [&](const Dependency& dependency) {
    if (dependency.member->world != &world) return;
    const Member* peer = dependency.has_any_source ? nullptr : dependency.member;
    if (added.emplace(family_of(dependency.context), peer).second)
      add_wait_for_set(dependency, state.waits_for);
  };
  std::ranges::for_each(steps, add_new_ranks);
  Steps indexed_steps(steps);

  bool is_blocked = engine_.progress.is_idle();
  Duration waited = Duration::max();
  std::size_t waiter_count = 0;
  for (const Waiter* waiter = engine_.progress.first_waiter; waiter != nullptr;
       waiter = waiter->next()) {
    const bool is_new = waiter->since == Time();
    waited = std::min(waited, is_new ? Duration() : last_tick_ - waiter->since);
    const Dependencies dependencies = waiter->dependencies();
    is_blocked &= !dependencies.empty();
    WaitState::Call call{waiter->caller.name};
    std::vector<std::string> wants;
    AwaitedRanks awaited;
    indexed_steps.begin_call();
    for (const Dependency& dependency : dependencies) {
      if (wants.size() < most_dependencies_described) wants.push_back(describe(dependency));
      state.is_finalizing |= dependency.kind == Dependency::Kind::end_of_job;
      if (dependency.kind == Dependency::Kind::other) {
        is_blocked = false;
        continue;
      }
      RankSet& ranks = awaited[dependency.member->world->number];
      if (dependency.request != nullptr || dependency.kind == Dependency::Kind::probe) {
        add_new_ranks(dependency);
      } else if (dependency.kind != Dependency::Kind::end_of_job) {  // A task works for it.
        is_blocked &= indexed_steps.add_awaited(dependency, ranks);
      }
    }
    if (dependencies.size() > wants.size())
      wants.push_back(fmt::format("{} more", dependencies.size() - wants.size()));
    call.wants =
        fmt::format("{:.1000}", fmt::format("{}{}", fmt::join(wants, "; and "),
                                            describe_awaited_elsewhere(engine_, awaited, home)));
    call.wants += explain_lack_of_credit(snapshot, awaited);
    call.awaited = awaited[home.number];
    call.place = waiter->script != nullptr
                     ? waiter->script->place
                     : CodePlace::of_call_returning_to(waiter->caller.return_address);
    if (++waiter_count <= most_calls_described) state.calls.push_back(std::move(call));
  }

  if (!is_blocked || waited < time_to_be_stuck) return state;
  const Waiter::Script* script = engine_.progress.first_waiter->script;
  if (may_be_certain &&
      (script != nullptr ? script->is_alone && waiter_count == 1 : are_alone(waiter_count))) {
    state.outlook = WaitState::stuck;
  } else if (waited >= time_to_be_stalled) {
    state.outlook = WaitState::stalled;
  }
  count_messages(snapshot, world, counted, state);
  // Nothing is ever in flight in an area, but the probe must see that this rank has moved.
  state.sent += engine_.areas.resume_count();
  state.received += engine_.areas.resume_count();
  return state;
}

}  // namespace troupe
