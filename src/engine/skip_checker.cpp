#include "engine/skip_checker.h"

#include <algorithm>

#include "base/archive.h"
#include "engine/engine.h"

namespace troupe {
namespace {

// A call that has raised may be tried again, as with Ray's retry_exceptions, and then skips
// nothing.
constexpr std::chrono::seconds time_for_a_retry{2};
// A peer that lacks a communicator is either about to make it, or has freed it and will not answer.
constexpr std::chrono::seconds time_to_make_a_communicator{2};
constexpr std::size_t most_positions_kept = 4096;

// Whether a peer at that position is in the collective that `raised` would have made here.
bool has_skipped(const MethodCalls::Raised& raised, const MethodCalls::Mark& mark,
                 const std::optional<MethodCalls::Call>& caller,
                 const SkipChecker::Position& theirs) {
  if (theirs.method == 0 || mark.index_of(raised.call) < theirs.index) return false;
  if (theirs.method == raised.call.method) return true;
  // Two methods may go together, as one that broadcasts does with one that listens. That shows if
  // they meet in this collective, or met in the one before.
  const auto is_its = [&](const auto& call) { return call && call->method == raised.call.method; };
  return theirs.index > 0 && (caller ? is_its(caller) : theirs.is_repeat && is_its(mark.maker));
}

}  // namespace

struct SkipChecker::ControlMessage {
  enum Kind : std::uint8_t { question, answer, no_such_communicator };
  friend constexpr Kind last_of(Kind /*any*/) { return no_such_communicator; }

  Kind kind = question;
  std::uint64_t number = 0;  // Of the collective.
  Position position;

  auto fields() { return std::tie(kind, number, position); }
};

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
    questions_.erase(history->context);
    delete history;
  };
  std::shared_ptr<History> history(new History{context, members(), calls.mark_now()}, forget);
  histories_[context] = history;
  return history;
}

void SkipChecker::count_from(History& history, const MethodCalls::Mark& mark) {
  history.mark = mark;
  if (is_usable(history) && !calls.raised_since(mark, std::nullopt).empty()) ask(history);
}

bool SkipChecker::is_usable(const History& history) const {
  return engine_.failure_of(world_of(history.members.front()), for_collectives(history.context)) ==
         nullptr;
}

std::vector<std::shared_ptr<SkipChecker::History>> SkipChecker::usable_histories() const {
  std::vector<std::shared_ptr<History>> usable;
  for (const auto& [context, each] : histories_) {
    if (std::shared_ptr<History> history = each.lock(); is_usable(*history))
      usable.push_back(std::move(history));
  }
  return usable;
}

void SkipChecker::ask_after_exception() {
  for (const std::shared_ptr<History>& history : usable_histories()) ask(*history);
  needs_round_ = true;
}

// About the next collective, and only once however many calls raise before it.
SkipChecker::Check& SkipChecker::ask(History& history) {
  const auto [entry, is_new] = history.checks.try_emplace(history.collective_count);
  Check& check = entry->second;
  if (!is_new) return check;
  for (const PeerId member : history.members) {
    if (member == engine_.self_in(world_of(member))) continue;
    check.unanswered.insert(member);
    send_(member, history.context,
          to_bytes(ControlMessage{ControlMessage::question, history.collective_count}));
  }
  return check;
}

void SkipChecker::enter_collective(History& history) {
  const std::optional<MethodCalls::Call> caller =
      calls.attribute_collective(std::exchange(next_caller, 0));
  if (!is_usable(history)) return;
  MethodCalls::Mark& mark = history.mark;
  if (std::vector exceptions = calls.raised_since(mark, caller); exceptions.empty()) {
    history.checks.erase(history.collective_count);
  } else {
    Check& check = ask(history);
    check.mark = mark;
    check.caller = caller;
    check.exceptions = std::move(exceptions);
  }

  Position position;
  if (caller)
    position = {caller->method, mark.index_of(*caller),
                mark.maker && mark.maker->method == caller->method};
  if (history.positions.empty() || history.positions.back().second != position)
    history.positions.emplace_back(history.collective_count, position);
  if (history.positions.size() > most_positions_kept) history.positions.pop_front();
  calls.move_mark(mark, caller);
  ++history.collective_count;
  answer_questions(history);
  if (!history.checks.empty()) compare_positions(history, Clock::now());
}

bool SkipChecker::holds_back(const History& history) const {
  const auto is_awaiting = [&](const auto& entry) {
    const Check& check = entry.second;
    return check.mark && std::ranges::any_of(check.unanswered, [&](PeerId peer) {
             // It may have left once its part was done, which does not fail the communicator.
             if (engine_.loss_of(peer) != nullptr) return false;
             const auto lacks = check.lacking.find(peer);
             return lacks == check.lacking.end() ||
                    Clock::now() < lacks->second + time_to_make_a_communicator;
           });
  };
  return std::ranges::any_of(history.checks, is_awaiting) && is_usable(history);
}

void SkipChecker::answer_questions(const History& history) {
  std::vector<Question> answerable;  // Sending may bring more.
  for (auto [each, end] = questions_.equal_range(history.context); each != end;) {
    const bool is_answerable = each->second.number < history.collective_count;
    if (is_answerable) answerable.push_back(each->second);
    each = is_answerable ? questions_.erase(each) : std::next(each);
  }
  for (const auto [asker, number] : answerable) {
    const auto after = std::ranges::upper_bound(history.positions, number, {},
                                                [](const auto& run) { return run.first; });
    const Position position =
        after == history.positions.begin() ? Position() : std::prev(after)->second;
    send_(asker, history.context,
          to_bytes(ControlMessage{ControlMessage::answer, number, position}));
  }
}

bool SkipChecker::hear(PeerId peer, Context context, std::string_view payload) {
  const std::optional<ControlMessage> message = from_bytes<ControlMessage>(payload);
  if (!message) return false;
  const std::shared_ptr<History> history = find(context);
  if (message->kind == ControlMessage::question) {
    if (is_on_) questions_.emplace(context, Question{peer, message->number});
    if (history) {
      answer_questions(*history);
    } else {
      send_(peer, context,
            to_bytes(ControlMessage{
                is_on_ ? ControlMessage::no_such_communicator : ControlMessage::answer,
                message->number}));
    }
    return true;
  }
  if (!history || !history->checks.contains(message->number)) return true;
  Check& check = history->checks.at(message->number);
  if (message->kind == ControlMessage::no_such_communicator) {
    check.lacking.emplace(peer, Clock::now());
  } else if (check.unanswered.erase(peer) > 0) {
    check.positions.emplace(message->position, peer);
  }
  compare_positions(*history, Clock::now());
  return true;
}

void SkipChecker::make_round(Clock::time_point now) {
  if (!std::exchange(needs_round_, false)) return;
  for (const std::shared_ptr<History>& history : usable_histories())
    compare_positions(*history, now);
}

void SkipChecker::compare_positions(History& history, Clock::time_point now) {
  if (!is_usable(history)) return history.checks.clear();
  for (const auto& [number, check] : history.checks) {
    needs_round_ |= check.mark ? holds_back(history) : !check.positions.empty();
    const std::vector exceptions =
        check.mark ? check.exceptions : calls.raised_since(history.mark, std::nullopt);
    for (const MethodCalls::Raised& raised : exceptions) {
      if (!check.mark && now < raised.time + time_for_a_retry) continue;
      const auto match = std::ranges::find_if(check.positions, [&](const auto& theirs) {
        return has_skipped(raised, check.mark ? *check.mark : history.mark, check.caller,
                           theirs.first);
      });
      if (match != check.positions.end()) return revoke_for(history, raised, match->second);
    }
  }
  std::erase_if(history.checks, [](const auto& entry) {
    return entry.second.mark && entry.second.unanswered.empty();
  });
}

void SkipChecker::revoke_for(History& history, const MethodCalls::Raised& raised, PeerId peer) {
  const Ledger* ledger = engine_.ledger_of(history.context);
  const auto title_of = [&](PeerId member) {
    return ledger != nullptr ? ledger->title_of(member)
                             : fmt::format("rank {} of the world", rank_of(member));
  };
  const std::string text =
      fmt::format("{} has skipped a collective that {} made on {}, because {}",
                  title_of(engine_.self_in(world_of(peer))), title_of(peer),
                  ledger != nullptr ? ledger->title() : "an MPI communicator", raised.description);
  engine_.revoke(history.members, history.context,
                 {ErrorClass::not_same, text.substr(0, Failure::most_text_bytes)});
}

}  // namespace troupe
