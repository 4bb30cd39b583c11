#include "diagnosis/skip_checker.h"

#include <algorithm>

namespace troupe {
namespace {

// A call that has raised may be tried again, as with Ray's retry_exceptions, and then skips
// nothing.
constexpr std::chrono::seconds time_for_a_retry{2};
constexpr std::size_t most_positions_kept = 4096;
constexpr std::size_t most_report_bytes = 3000;  // It must fit in one eager message.

using Exceptions = std::vector<SkipChecker::Exception>;

// The latest come first, in case not all fit.
Exceptions describe_all(std::vector<MethodCalls::Raised> raised,
                        const SkipChecker::History& history,
                        const std::optional<MethodCalls::Call>& caller) {
  constexpr std::size_t overhead = 48;
  constexpr std::size_t most_exceptions = 32;
  std::ranges::sort(raised, std::greater(), &MethodCalls::Raised::id);
  if (raised.size() > most_exceptions) raised.resize(most_exceptions);
  Exceptions exceptions;
  for (const MethodCalls::Raised& each : raised) {
    const MethodCalls::MethodId method = each.call.method;
    const MethodCalls::Mark& mark = history.mark;
    exceptions.push_back(
        {{method, mark.index_of(each.call), mark.maker && mark.maker->method == method},
         caller ? caller->method : 0,
         each.seems_collective || history.makers.contains(method),
         each.description.substr(0, most_report_bytes / raised.size() - overhead)});
  }
  return exceptions;
}

// Whether a member at `own` is in the collective that the call which raised would have made.
bool has_skipped(const SkipChecker::Exception& exception, const SkipChecker::Position& own) {
  if (own.method == 0 || exception.position.index < own.index) return false;
  if (own.method == exception.position.method) return true;
  // Two methods may go together, as one that broadcasts does with one that listens. That shows if
  // they meet in this collective, or met in the one before.
  if (own.index == 0 || exception.caller == own.method) return false;
  if (exception.caller == exception.position.method) return true;
  if (exception.position.is_repeat && own.is_repeat) return true;
  // It must be assumed if the two that do meet differ, unless this member has skipped one too.
  return exception.caller != 0 && exception.is_collective && !own.follows_exception;
}

}  // namespace

SkipChecker::SkipChecker(Engine& engine) : engine_(engine) {
  engine.messaging.control.subscribe<Report>([this](Member& reporter, const Report& message) {
    hear(reporter, message);
    return true;
  });
}

void SkipChecker::turn_on() {
  is_on_ = true;
  engine_.faults.records.on_added = [this](CommunicatorRecord& record) {
    record.skip_history = history_of(record.world(), record.context(), record.members());
  };
}

std::shared_ptr<SkipChecker::History> SkipChecker::find(Context context) const {
  const auto found = histories_.find(context);
  return found == histories_.end() ? nullptr : found->second.lock();
}

std::shared_ptr<SkipChecker::History> SkipChecker::history_of(World& world, Context context,
                                                              std::vector<PeerId> members) {
  if (!is_on_) return nullptr;
  if (std::shared_ptr<History> known = find(context)) return known;
  const auto forget = [this](const History* history) {
    histories_.erase(history->context);
    reports_.erase(history->context);
    delete history;
  };
  std::shared_ptr<History> history(
      new History{*this, world.shared_from_this(), context, std::move(members), calls.mark_now()},
      forget);
  histories_[context] = history;
  return history;
}

void SkipChecker::count_from(History& history, const MethodCalls::Mark& mark) {
  history.mark = mark;
  is_awaiting_retry_ = true;  // So that the next tick looks at it.
}

bool SkipChecker::is_usable(const History& history) {
  return history.world->failure_of(for_collectives(history.context)) == nullptr;
}

void SkipChecker::send_report(History& history, Report::Action action, Exceptions exceptions) {
  const Report message{action, history.context, history.collective_count, exceptions};
  for (const PeerId peer : history.members) {
    if (peer == this_process) continue;
    if (action == Report::report) history.unacknowledged.emplace(history.collective_count, peer);
    engine_.messaging.control.send(history.world->member(peer), message);
  }
  history.reported = action == Report::report ? Exceptions() : std::move(exceptions);
}

void SkipChecker::enter_collective(History& history) {
  const std::optional<MethodCalls::Call> caller =
      calls.attribute_collective(std::exchange(next_caller, 0));
  if (!is_usable(history)) return;
  MethodCalls::Mark& mark = history.mark;
  std::vector raised = calls.raised_since(mark, caller);
  Position position;
  if (caller)
    position = {caller->method, mark.index_of(*caller),
                mark.maker && mark.maker->method == caller->method, !raised.empty()};
  if (!raised.empty() || !history.reported.empty())
    send_report(history, Report::report, describe_all(std::move(raised), history, caller));

  if (history.positions.empty() || history.positions.back().second != position) {
    history.positions.emplace_back(history.collective_count, position);
    history.makers.insert(position.method);
  }
  if (history.positions.size() > most_positions_kept) history.positions.pop_front();
  calls.move_mark(mark, caller);
  ++history.collective_count;

  const auto found = reports_.find(history.context);
  if (found == reports_.end()) return;
  auto& reports = found->second;
  while (!reports.empty() && reports.begin()->first.first < history.collective_count) {
    const auto report = reports.extract(reports.begin());
    check(history, report.key().second, report.mapped());
  }
}

bool SkipChecker::holds_back(const History& history) const {
  // A member may leave once its part is done, and that does not fail the communicator.
  const auto is_awaited = [&](const auto& each) {
    return history.world->member(each.second).loss == nullptr;
  };
  return std::ranges::any_of(history.unacknowledged, is_awaited) && is_usable(history);
}

void SkipChecker::hear(Member& reporter, const Report& message) {
  const Context context = message.context;
  const PeerId peer = reporter.peer;
  const std::shared_ptr<History> history = find(context);
  if (message.action == Report::acknowledgement) {
    if (history) history->unacknowledged.erase({message.number, peer});
    return;
  }
  if (history && message.number < history->collective_count) {
    if (check(*history, peer, message)) return;
  } else if (is_on_) {
    Report& kept = reports_[context][{message.number, peer}];
    if (kept.action == Report::early_report) kept = message;  // They may overtake.
  }
  if (message.action == Report::report)
    engine_.messaging.control.send(reporter,
                                   Report{Report::acknowledgement, context, message.number});
}

// The others may be waiting for a member that makes no further call.
void SkipChecker::tick(Time now) {
  if (!needs_tick()) return;
  seen_event_count_ = calls.event_count();
  is_awaiting_retry_ = false;
  for (const auto& [context, each] : histories_) {
    const std::shared_ptr<History> history = each.lock();
    if (!is_usable(*history)) continue;
    std::vector raised = calls.raised_since(history->mark, std::nullopt);
    const auto may_be_retried = [&](const auto& call) {
      return now < call.time + time_for_a_retry;
    };
    is_awaiting_retry_ |= std::erase_if(raised, may_be_retried) > 0;
    Exceptions exceptions = describe_all(std::move(raised), *history, std::nullopt);
    if (exceptions != history->reported)
      send_report(*history, Report::early_report, std::move(exceptions));
  }
}

bool SkipChecker::check(const History& history, PeerId reporter, const Report& report) {
  const auto after = std::ranges::upper_bound(history.positions, report.number, {},
                                              [](const auto& run) { return run.first; });
  if (after == history.positions.begin()) return false;  // It was too long ago.
  const auto cause = std::ranges::find_if(report.exceptions, [&](const Exception& exception) {
    return has_skipped(exception, std::prev(after)->second);
  });
  if (cause == report.exceptions.end()) return false;

  const CommunicatorRecord* record = engine_.faults.record_of(history.context);
  const auto title_of = [&](PeerId peer) {
    const Member& member = history.world->member(peer);
    return record != nullptr ? record->title_of(member)
                             : fmt::format("rank {} of the world", member.rank);
  };
  const std::string text =
      fmt::format("{} has skipped a collective that {} made on {}, because {}", title_of(reporter),
                  title_of(this_process),
                  record != nullptr ? record->title() : "an MPI communicator", cause->description);
  engine_.faults.revocations.revoke(
      *history.world, history.members, history.context,
      {ErrorClass::not_same, text.substr(0, Failure::most_text_bytes)});
  return true;
}

}  // namespace troupe
