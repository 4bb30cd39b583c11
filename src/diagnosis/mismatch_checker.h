// Finding members that disagree on a collective call.
//
// The receiver of each message compares its signature with its own. Members that disagree may also
// choose different algorithms and never meet, so one that has waited a while asks those that it
// waits for, and one that has an unexpected message of a call that it has made looks at that.
// Either way it gets the other's arguments, and revokes the communicator with an error that shows
// both.
#pragma once

#include <map>
#include <set>

#include "diagnosis/snapshot.h"

namespace troupe {

class MismatchChecker {
 public:
  explicit MismatchChecker(Engine& engine);

  // The peers for whom the checked calls on a communicator are waiting.
  std::set<PeerId> awaited_in(Context context) const;
  // Looks at what has been sent or posted for earlier calls, and that nobody has taken.
  void check_leftovers() {
    check_unexpected(Snapshot(engine_));
    engine_.areas.compare_digests();
  }
  bool has_disputes() const { return !disputes_.empty(); }

  bool needs_tick() const { return !questions_.empty() || has_disputes(); }
  void tick(Time now);

  std::string latest_finding;

 private:
  // A question about a call, or its answer.
  struct Query {
    static constexpr ControlKind kind = ControlKind::mismatch;
    Context context = 0;
    std::int32_t tag = 0;
    bool is_answer = false;
    Signature signature = 0;  // Zero if the peer has no record of the call.
    CallArguments arguments;
    auto fields() { return std::tie(context, tag, is_answer, signature, arguments); }
  };

  // One member's side of the call with that tag. Its world may have been closed since.
  struct Call {
    static Call of(const Member& member, Context context, std::int32_t tag) {
      return {member.own_world, member.peer, family_of(context), tag};
    }
    WorldNumber world;
    PeerId peer;
    Context context;
    std::int32_t tag;
    auto operator<=>(const Call&) const = default;
  };

  enum class Question : std::uint8_t { fresh, due, asked, agreed };

  struct Dispute {
    Header evidence;
    Time since;
  };

  // What this member passed to a call. Null if it has no record of that.
  const CollectiveHistory::Entry* own_entry(Context context, std::int32_t tag) const;
  static std::set<Call> awaited_calls(const Snapshot& snapshot);
  void check_unexpected(const Snapshot& snapshot);
  void dispute(const Call& call, const Header& evidence);
  void settle_disputes_with(const Member& member);
  void ask(const Call& call);
  void hear(Member& member, const Query& query);
  void report(const Call& call, const CallArguments& theirs);
  CallArguments guess_from(const Call& call, const Header& evidence) const;

  Engine& engine_;
  std::map<Call, Question> questions_;  // For the calls that were awaited at the last tick.
  std::map<Call, Dispute> disputes_;
};

}  // namespace troupe
