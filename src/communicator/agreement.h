// Agreement among the members of a communicator that are left, whoever dies meanwhile.
//
// The *chair* is the lowest member that is not lost. Each member reports to it, and it tells them
// all the outcome. If the chair is lost, members report to the next. One that has the outcome
// already reports that instead, and the new chair adopts it. A member hears nothing from a chair
// once it has reported to the next, so all that live have one outcome. That is why an agreement
// stays on in the background, until later ones on the same communicator have ended.
//
// Cost: two latencies, and a message to and from the chair for each member.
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

  // Not until what it has sent has left, since the program may not be back for a long time.
  bool is_reached() const;
  // The rest are only for when it is. They throw if this process could not take part.
  // The AND of the survivors' flags; on an intercommunicator, of the remote group's.
  int flag() const;
  // Null if every member had acknowledged every loss.
  const Failure* unacknowledged_loss() const;
  // With a ledger that only the loss of one of them will fail.
  Communicator survivors() const;

  Pool& pool() const { return members_.engine().pool(); }

 private:
  friend class Agreements;
  // A report or an outcome: two flags, whether it is an outcome, and then marks for each member.
  using Sheet = std::vector<std::uint8_t>;

  static Task take_part(Agreement& self);
  static Task preside(Agreement& self);
  void merge(const Sheet& other);
  void adopt();
  void dismiss();
  int chair() const;
  bool is_lost(int rank) const;
  const Sheet& outcome() const;

  Communicator parent_;
  Communicator members_;  // Of both groups, on a context that is never revoked.
  std::uint32_t number_;
  Sheet sheet_;
  bool is_reached_ = false;
  bool is_dismissed_ = false;
  ReceiveRequest vigil_;  // It matches nothing, and fails when the chair is lost.
  std::list<std::pair<Sheet, SendRequest>> sends_;
  Task task_;
};

// Keeps a process's agreements for as long as others may need them.
class Agreements {
 public:
  // Collective over the members that are left.
  std::shared_ptr<const Agreement> start(const Communicator& communicator, int flag = 0);
  bool has_any_in(WorldId world) const;
  // For a world that has been disconnected.
  void forget(WorldId world);

 private:
  struct History {
    std::uint32_t count = 0;
    std::uint64_t last_use = 0;
    std::list<std::shared_ptr<Agreement>> kept;
  };
  static void prune(History& history, std::size_t spared_count);
  void retire_freed(const Engine& engine);

  std::map<std::pair<WorldId, Context>, History> histories_;
  std::uint64_t start_count_ = 0;
};

// Blocks as a call of the program's.
void wait_for(const Agreement& agreement, const Communicator& communicator);

}  // namespace troupe
