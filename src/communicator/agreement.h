// Fault-tolerant agreement among a communicator's surviving ranks, for ULFM's MPIX_Comm_agree and
// MPIX_Comm_shrink.
//
// The *coordinator* is the lowest surviving rank. Every other rank reports to it, and it sends them
// all the outcome. If the coordinator fails, they report to the next. A rank that has the outcome
// already reports that, and the new coordinator adopts it. A rank ignores a coordinator once it has
// reported to the next, so all survivors get the same outcome. Since a new coordinator may need a
// rank that has already returned, an agreement stays alive in the background until later ones on
// the same communicator have ended.
//
// Cost: two latencies, and one message each way between the coordinator and every other rank.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "engine/communicator.h"
#include "engine/task.h"

namespace troupe {

class Agreement {
 public:
  Agreement(const Communicator& communicator, std::uint32_t number, int flag);
  Agreement(const Agreement&) = delete;
  Agreement& operator=(const Agreement&) = delete;

  // True once the outcome is known and this rank's sends have left, since the program may not call
  // MPI again for a long time.
  bool is_reached() const;
  // The next three need `is_reached`, and throw if this process could not take part.
  //
  // The AND of the survivors' flags; on an intercommunicator, of the remote group's.
  int flag() const;
  // Null if every member had acknowledged every loss.
  const Failure* unacknowledged_loss() const;
  // The shrunk communicator. Its failure scope is the survivors alone.
  Communicator survivors() const;

  Pool& pool() const { return members_.engine().pool(); }

 private:
  friend class Agreements;
  // What a rank sends: each group's flag, whether this is the outcome, and flags for each member.
  using Report = std::vector<std::uint8_t>;

  static Task take_part(Agreement& self);
  static Task coordinate(Agreement& self);
  void merge(const Report& other);
  void adopt();
  void retire();
  int coordinator() const;
  bool is_lost(int rank) const;
  const Report& outcome() const;

  Communicator parent_;
  Communicator members_;  // Of both groups, on a context that is never revoked.
  std::uint32_t number_;
  Report report_;
  bool is_reached_ = false;
  bool is_retired_ = false;
  ReceiveRequest
      coordinator_watch_;  // Matches no message, and so ends only when the coordinator fails.
  std::list<std::pair<Report, SendRequest>> sends_;
  Task task_;
};

// Keeps a process's agreements for as long as others may need them.
class Agreements {
 public:
  // Collective over the members that are left.
  std::shared_ptr<const Agreement> start(const Communicator& communicator, int flag = 0);
  bool has_any_in(WorldNumber world) const;
  // For a world that has been closed.
  void forget(WorldNumber world);

 private:
  struct History {
    std::uint32_t count = 0;
    std::uint64_t last_use = 0;
    std::list<std::shared_ptr<Agreement>> kept;
  };
  static void prune(History& history, std::size_t spared_count);
  void retire_freed(const Engine& engine);

  std::map<std::pair<WorldNumber, Context>, History> histories_;
  std::uint64_t start_count_ = 0;
};

// Blocks an MPI call until the agreement is reached.
void wait_for(const Agreement& agreement, const Communicator& communicator);

}  // namespace troupe
