// Finding deadlocks.
//
// A process that has waited a while starts a *probe*: it asks the members in its wait-for set what
// they wait for, and then the members in theirs. It gives up at one that is moving, or at a process
// with a lower name, which will make the same probe. If all are blocked it asks the other members
// of their worlds too, for the report. Last, it asks the blocked members twice what they have sent
// each other and received. If the two rounds are alike and the sums equal, there was a moment when
// all were waiting with nothing in flight.
//
// The probe's suspects are members, and not processes, so each answer speaks of one world's ranks
// and messages. A member also waits for its own process's members in the other worlds where that
// process waits, which is how a probe crosses from one world to the next.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "diagnosis/exit_watcher.h"
#include "diagnosis/probe_router.h"

namespace troupe {

class DeadlockDetector {
 public:
  DeadlockDetector(Engine& engine, const WaitTracker& waits, const ExitWatcher& exits)
      : engine_(engine), waits_(waits), exits_(exits), router_(engine) {}

  // `waited` is how long this process's calls have been waiting.
  void tick(Time now, Duration waited);
  // Messages are acted on only outside the transports, where the engine's state is whole. Returns
  // whether there were any.
  bool read_messages();
  bool has_messages() const { return router_.has_messages(); }

 private:
  enum class Phase : std::uint8_t { following, widening, counting, recounting };

  struct KnownWorld {
    int size;
    ProbeMessage::Path path;  // To a process that is in it. Empty if this one is.
    bool is_widened = false;  // All of its members have been asked.
  };

  struct Probe {
    void learn_worlds(const ProbeAnswer& answer, const ProbeMessage::Path& path);
    // Its world must be known.
    ProbeMessage::Path path_to(MemberName member) const;

    MemberName home;  // This process's.
    std::uint64_t episode;
    Phase phase = Phase::following;
    WaitState::Outlook least = WaitState::stuck;  // That all suspects have.
    std::map<std::uint64_t, KnownWorld> worlds;   // By name.
    ProbeAnswers suspects;
    std::map<std::uint64_t, MemberName> unanswered;  // By the question's number.
    int ticks_left = 0;                              // Of the round, if it has a limit.
  };

  void start_probe();
  void end_probe();
  void ask(Probe& probe, const std::set<MemberName>& members);
  // These return whether the probe goes on.
  bool take_answer(Probe& probe, MemberName member, ProbeAnswer answer);
  bool advance(Probe& probe);
  bool follow(Probe& probe);
  bool widen(Probe& probe);
  static bool narrow(Probe& probe);
  void count(Probe& probe, Phase phase);
  void conclude(const Probe& probe);
  void fail_waiters(const std::string& report);

  Engine& engine_;
  const WaitTracker& waits_;
  const ExitWatcher& exits_;
  ProbeRouter router_;
  std::optional<Probe> probe_;
  std::uint64_t warned_episode_ = 0;
  Time next_probe_;
};

}  // namespace troupe
