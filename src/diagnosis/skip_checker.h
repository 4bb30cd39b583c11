// Finding an actor that has skipped a collective because its method raised an exception.
//
// Its next call would pair with the collective that it skipped, and look just like it. Yet most
// exceptions skip nothing, and must do no harm. So each member of a communicator records its
// *position* at every collective: the method that made it, and how many calls of that method it has
// begun since the collective before. A member whose method has raised sends the others a *report*
// of that, for the next collective. Each compares it with its own position there, at once or on
// getting there, and revokes the communicator if it is in the call that raised. Until all have the
// report, its sender's own collectives are *held back*, so that no data of two different calls can
// meet.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string_view>
#include <tuple>

#include "diagnosis/method_calls.h"
#include "engine/engine.h"

namespace troupe {

class SkipChecker {
 public:
  struct Position {
    MethodCalls::MethodId method = 0;  // Zero outside any.
    std::int64_t index = 0;            // As in MethodCalls::Mark.
    bool is_repeat = false;            // That method made the collective before, too.
    bool follows_exception = false;    // A call here has raised since then.

    auto fields() { return std::tie(method, index, is_repeat, follows_exception); }
    auto operator<=>(const Position&) const = default;
  };

  // A call that has raised since the collective before.
  struct Exception {
    Position position;                 // That it would have had.
    MethodCalls::MethodId caller = 0;  // The method that makes this collective instead, if any yet.
    bool is_collective = false;        // Its own method is one that makes collectives here.
    std::string description;

    auto fields() { return std::tie(position, caller, is_collective, description); }
    bool operator==(const Exception&) const = default;
  };

  using History = SkipHistory;

  explicit SkipChecker(Engine& engine);

  // Only an actor has methods. Communicators that it made earlier are not checked.
  void turn_on();
  // Null unless it is on. All who ask for one context share a history, for as long as any keeps it.
  std::shared_ptr<History> history_of(World& world, Context context, std::vector<PeerId> members);
  // For a communicator that stands for a group which is older than it, and has had no collective.
  void count_from(History& history, const MethodCalls::Mark& mark);

  void note_exception() { has_had_exception_ = true; }
  void enter_collective(History& history);
  bool holds_back(const History& history) const;

  bool needs_tick() const {
    return has_had_exception_ && (is_awaiting_retry_ || seen_event_count_ != calls.event_count());
  }
  void tick(Time now);

  MethodCalls calls;
  MethodCalls::Id next_caller = 0;  // Of the next collective, if its maker knows.

 private:
  struct Report {
    static constexpr ControlKind kind = ControlKind::skipped_collective;
    enum Action : std::uint8_t {
      early_report,  // Its sender has not come to the collective, and may never.
      report,
      acknowledgement
    };
    friend constexpr Action last_of(Action /*any*/) { return acknowledgement; }

    Action action = early_report;
    Context context = 0;
    std::uint64_t number = 0;  // Of the collective.
    std::vector<Exception> exceptions;

    auto fields() { return std::tie(action, context, number, exceptions); }
  };

  std::shared_ptr<History> find(Context context) const;
  static bool is_usable(const History& history);
  void hear(Member& reporter, const Report& message);
  void send_report(History& history, Report::Action action, std::vector<Exception> exceptions);
  // Returns whether it has revoked the communicator.
  bool check(const History& history, PeerId reporter, const Report& report);

  Engine& engine_;
  bool is_on_ = false;
  bool has_had_exception_ = false;
  bool is_awaiting_retry_ = false;
  std::uint64_t seen_event_count_ = 0;
  std::map<Context, std::weak_ptr<History>> histories_;
  // For collectives that are yet to be made here, by their number and the sender.
  std::map<Context, std::map<std::pair<std::uint64_t, PeerId>, Report>> reports_;
};

// What the skip checker keeps of one communicator.
struct SkipHistory {
  SkipChecker& checker;
  std::shared_ptr<World> world;
  Context context;
  std::vector<PeerId> members;
  MethodCalls::Mark mark;  // Of its latest collective, or of its making.
  std::uint64_t collective_count = 0;
  std::set<MethodCalls::MethodId> makers;  // Of any of its collectives.
  // Runs of equal positions, each with the number of its first collective.
  std::deque<std::pair<std::uint64_t, SkipChecker::Position>> positions;
  std::vector<SkipChecker::Exception> reported;               // For the next collective.
  std::set<std::pair<std::uint64_t, PeerId>> unacknowledged;  // With a collective's number.
};

}  // namespace troupe
