#include "engine/skip_checker.h"

#include <algorithm>

#include "base/archive.h"
#include "engine/engine.h"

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

std::shared_ptr<SkipChecker::History> SkipChecker::find(Context context) const {
  const auto found = histories_.find(context);
  return found == histories_.end() ? nullptr : found->second.lock();
}

std::shared_ptr<SkipChecker::History> SkipChecker::history_of(
    Context context, const std::function<std::vector<PeerId>()>& members) {
  if (!is_on_) return nullptr;
  if (std::shared_ptr<History> known = find(context)) return known;
  const auto forget = [this](const History* history) {
    histories_.erase(history->context);
    reports_.erase(history->context);
    delete history;
  };
  std::shared_ptr<History> history(new History{context, members(), calls.mark_now()}, forget);
  histories_[context] = history;
  return history;
}

void SkipChecker::count_from(History& history, const MethodCalls::Mark& mark) {
  history.mark = mark;
  is_awaiting_retry_ = true;  // So that the next round looks at it.
}

bool SkipChecker::is_usable(const History& history) const {
  return engine_.failure_of(world_of(history.members.front()), for_collectives(history.context)) ==
         nullptr;
}

void SkipChecker::send_report(History& history, ControlMessage::Kind kind, Exceptions exceptions) {
  const std::string bytes = to_bytes(ControlMessage{kind, history.collective_count, exceptions});
  for (const PeerId member : history.members) {
    if (member == engine_.self_in(world_of(member))) continue;
    if (kind == ControlMessage::report)
      history.unacknowledged.emplace(history.collective_count, member);
    send_(member, history.context, bytes);
  }
  history.reported = kind == ControlMessage::report ? Exceptions() : std::move(exceptions);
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
    send_report(history, ControlMessage::report, describe_all(std::move(raised), history, caller));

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
  const auto is_awaited = [&](const auto& each) { return engine_.loss_of(each.second) == nullptr; };
  return std::ranges::any_of(history.unacknowledged, is_awaited) && is_usable(history);
}

bool SkipChecker::hear(PeerId peer, Context context, std::string_view payload) {
  const std::optional<ControlMessage> message = from_bytes<ControlMessage>(payload);
  if (!message) return false;
  const std::shared_ptr<History> history = find(context);
  if (message->kind == ControlMessage::acknowledgement) {
    if (history) history->unacknowledged.erase({message->number, peer});
    return true;
  }
  if (history && message->number < history->collective_count) {
    if (check(*history, peer, *message)) return true;
  } else if (is_on_) {
    ControlMessage& kept = reports_[context][{message->number, peer}];
    if (kept.kind == ControlMessage::early_report) kept = *message;  // They may overtake.
  }
  if (message->kind == ControlMessage::report)
    send_(peer, context,
          to_bytes(ControlMessage{ControlMessage::acknowledgement, message->number}));
  return true;
}

// The others may be waiting for a member that makes no further call.
void SkipChecker::make_round(Clock::time_point now) {
  if (!needs_round()) return;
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
      send_report(*history, ControlMessage::early_report, std::move(exceptions));
  }
}

bool SkipChecker::check(const History& history, PeerId reporter, const ControlMessage& report) {
  const auto after = std::ranges::upper_bound(history.positions, report.number, {},
                                              [](const auto& run) { return run.first; });
  if (after == history.positions.begin()) return false;  // It was too long ago.
  const auto cause = std::ranges::find_if(report.exceptions, [&](const Exception& exception) {
    return has_skipped(exception, std::prev(after)->second);
  });
  if (cause == report.exceptions.end()) return false;

  const Ledger* ledger = engine_.ledger_of(history.context);
  const auto title_of = [&](PeerId member) {
    return ledger != nullptr ? ledger->title_of(member)
                             : fmt::format("rank {} of the world", rank_of(member));
  };
  const std::string text =
      fmt::format("{} has skipped a collective that {} made on {}, because {}", title_of(reporter),
                  title_of(engine_.self_in(world_of(reporter))),
                  ledger != nullptr ? ledger->title() : "an MPI communicator", cause->description);
  engine_.revoke(history.members, history.context,
                 {ErrorClass::not_same, text.substr(0, Failure::most_text_bytes)});
  return true;
}

}  // namespace troupe
