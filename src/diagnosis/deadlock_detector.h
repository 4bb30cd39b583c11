// Finding deadlocks.
//
// A rank that has waited a while starts a *probe*: it asks the ranks in its wait-for set what they
// wait for, and then the ranks in theirs. It gives up at one that is moving, or at a lower rank,
// which will make the same probe. If all are blocked it asks the rest of the world too, for the
// report. Last, it asks the blocked ranks twice what they have sent each other and received. If the
// two rounds are alike and the sums equal, there was a moment when all were waiting with nothing in
// flight.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "diagnosis/exit_watcher.h"

namespace troupe {

class DeadlockDetector {
 public:
  DeadlockDetector(Engine& engine, const WaitTracker& waits, const ExitWatcher& exits);

  // `waited` is how long this process's calls have been waiting.
  void tick(Time now, Duration waited);
  // Messages are acted on only outside the transports, where the engine's state is whole. Returns
  // whether there were any.
  bool read_messages();
  bool has_messages() const { return !inbox_.empty(); }

 private:
  struct ProbeMessage {
    static constexpr ControlKind kind = ControlKind::deadlock;
    enum Action : std::uint8_t { question, answer, verdict };
    friend constexpr Action last_of(Action /*any*/) { return verdict; }

    Action action = question;
    std::uint64_t number = 0;  // Of the round of asking; in a verdict, the episode.
    RankSet counted;
    WaitState state;
    std::string report;

    auto fields() { return std::tie(action, number, counted, state, report); }
  };

  struct Received {
    WorldNumber world;
    int rank;
    ProbeMessage message;
  };

  enum class Phase : std::uint8_t { following, widening, counting, recounting };

  struct Probe {
    std::shared_ptr<World> world;
    std::uint64_t episode;
    std::size_t loss_count;
    Phase phase = Phase::following;
    WaitState::Outlook least = WaitState::stuck;  // That all suspects have.
    std::map<int, WaitState> suspects;
    std::set<int> unanswered;
    int ticks_left = 0;  // Of widening.
  };

  void send(World& world, int rank, const ProbeMessage& message);
  void ask(Probe& probe, const std::set<int>& ranks, const RankSet& counted = {});
  // These return whether the probe goes on.
  bool take_answer(Probe& probe, int rank, WaitState state);
  bool advance(Probe& probe);
  bool follow(Probe& probe);
  static bool narrow(Probe& probe);
  void conclude(const Probe& probe);
  void fail_waiters(const std::string& report);

  Engine& engine_;
  const WaitTracker& waits_;
  const ExitWatcher& exits_;
  std::vector<Received> inbox_;
  std::optional<Probe> probe_;
  std::uint64_t asking_count_ = 0;
  std::uint64_t warned_episode_ = 0;
  Time next_probe_;
};

}  // namespace troupe
