// Finding members that disagree on a collective call.
//
// The receiver of each message compares its signature with its own. Members that disagree may also
// choose different algorithms and never meet, so one that has waited a while asks those that it
// waits for, and one that holds a message of a call that it has made looks at that. Either way it
// gets the other's account of the call, and revokes the communicator with an error that shows both.
#pragma once

#include <chrono>
#include <map>
#include <set>

#include "engine/ledger.h"
#include "engine/skip_checker.h"

namespace troupe {

class Auditor {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Auditor(Engine& engine);

  // The peers for whom the checked calls on a communicator are waiting.
  std::set<PeerId> awaited_in(Context context) const;
  void note_call() { needs_round_ = true; }
  void audit_held_messages();
  bool has_disputes() const { return !disputes_.empty(); }

  // For the engine:
  void dispute(PeerId peer, const Header& header);
  // Returns false if it makes no sense.
  bool hear(PeerId peer, const Envelope& call, std::string_view payload);
  bool needs_round() const { return needs_round_ || has_disputes() || skips.needs_round(); }
  void make_round(Clock::time_point now);

  std::string latest_finding;
  SkipChecker skips;

 private:
  struct Letter;
  // For a peer, in the call with that tag.
  struct Wait {
    PeerId peer;
    Context context;
    std::int32_t tag;

    auto operator<=>(const Wait&) const = default;
  };
  enum class Stage : std::uint8_t { fresh, due, asked, agreed };
  struct Dispute {
    Header evidence;
    Clock::time_point since;
  };

  // What this member passed to a call. Null if it has no record of that.
  const Ledger::Entry* own_entry(Context context, std::int32_t tag) const;
  std::set<Wait> list_waits() const;
  void send(const Wait& wait, const Letter& letter);
  void convict(const Wait& wait, const Account& theirs);
  Account guess_from(const Wait& wait, const Header& evidence) const;

  Engine& engine_;
  bool needs_round_ = false;
  std::map<Wait, Stage> waits_;  // As of the last round.
  std::map<Wait, Dispute> disputes_;
};

}  // namespace troupe
