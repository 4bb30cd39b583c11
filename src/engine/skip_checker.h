// Finding an actor that has skipped a collective because its method raised an exception.
//
// Its next call would pair with the collective that it skipped, and look just like it. Yet most
// exceptions skip nothing, and must do no harm. So each member of a communicator records its
// *position* at every collective: the method that made it, and how many calls of that method it has
// begun since the collective before. A member whose method raises asks the others for their
// positions at the next collective, and each answers once it gets there. If one is in the call that
// raised here, the communicator is revoked. Until all have answered, the asker's own collectives
// are *held back*, so that no data of two different calls can meet.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string_view>
#include <tuple>

#include "engine/context.h"
#include "engine/group.h"
#include "engine/method_calls.h"

namespace troupe {

class Engine;

class SkipChecker {
 public:
  using Clock = MethodCalls::Clock;
  using Send = std::function<void(PeerId peer, Context context, std::string message)>;

  struct Position {
    MethodCalls::MethodId method = 0;  // Zero outside any.
    std::int64_t index = 0;            // As in MethodCalls::Mark.
    bool is_repeat = false;            // That method made the collective before, too.

    auto fields() { return std::tie(method, index, is_repeat); }
    auto operator<=>(const Position&) const = default;
  };

  // Of the collective with one number, made by this member because a method has raised.
  struct Check {
    std::set<PeerId> unanswered;
    std::map<PeerId, Clock::time_point> lacking;  // These have no such communicator, since then.
    std::map<Position, PeerId> positions;
    // The rest is for when this member has come to the collective.
    std::optional<MethodCalls::Mark> mark;
    std::optional<MethodCalls::Call> caller;
    std::vector<MethodCalls::Raised> exceptions;
  };

  // Of one communicator.
  struct History {
    Context context;
    std::vector<PeerId> members;
    MethodCalls::Mark mark;  // Of its latest collective, or of its making.
    std::uint64_t collective_count = 0;
    // Runs of equal positions, each with the number of its first collective.
    std::deque<std::pair<std::uint64_t, Position>> positions;
    std::map<std::uint64_t, Check> checks;
  };

  SkipChecker(Engine& engine, Send send) : engine_(engine), send_(std::move(send)) {}

  // Only an actor has methods. Communicators that it made earlier are not checked.
  void turn_on() { is_on_ = true; }
  // Null unless it is on. All who ask for one context share a history, for as long as any keeps it.
  std::shared_ptr<History> history_of(Context context,
                                      const std::function<std::vector<PeerId>()>& members);
  // For a communicator that stands for a group which is older than it, and has had no collective.
  void count_from(History& history, const MethodCalls::Mark& mark);

  // Call it once `calls` knows of the exception.
  void ask_after_exception();
  void enter_collective(History& history);
  bool holds_back(const History& history) const;

  // For the auditor. The first returns false if the message makes no sense.
  bool hear(PeerId peer, Context context, std::string_view payload);
  bool needs_round() const { return needs_round_; }
  void make_round(Clock::time_point now);

  MethodCalls calls;
  MethodCalls::Id next_caller = 0;  // Of the next collective, if its maker knows.

 private:
  struct ControlMessage;
  struct Question {
    PeerId asker;
    std::uint64_t number;
  };

  std::shared_ptr<History> find(Context context) const;
  std::vector<std::shared_ptr<History>> usable_histories() const;
  bool is_usable(const History& history) const;
  Check& ask(History& history);
  void answer_questions(const History& history);
  void compare_positions(History& history, Clock::time_point now);
  void revoke_for(History& history, const MethodCalls::Raised& raised, PeerId peer);

  Engine& engine_;
  Send send_;
  bool is_on_ = false;
  bool needs_round_ = false;
  std::map<Context, std::weak_ptr<History>> histories_;
  std::multimap<Context, Question> questions_;  // About collectives that are yet to be made here.
};

}  // namespace troupe
