// The origin's side of RMA by messages. server.h is the target's side.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "window/command.h"

namespace troupe::window {

// The operations that this process has sent to other ranks' servers and has not yet seen complete.
class PendingOperations {
 public:
  using Handle = std::shared_ptr<const Task>;
  // The layouts of the operand and the result. The program may free their datatypes meanwhile.
  using Layouts = std::array<std::shared_ptr<const Layout>, 2>;

  // Targets of a dynamic window may refuse an access, which the origin learns only from a
  // confirmation.
  PendingOperations(const Wire& wire, bool may_be_refused)
      : wire_(wire), may_be_refused_(may_be_refused) {}

  // The addresses in `access.target` are offsets into the target's memory. The task ends on local
  // completion, when the origin's buffers may be reused.
  Handle start(int target, const Access& access, Layouts layouts);
  void ask_for_lock(int target, LockKind kind);
  void unlock(int target, LockKind kind);
  // These two take a rank, or `any` for all. `ask_for_confirmation` and then `finish` give remote
  // completion of all accesses so far.
  void ask_for_confirmation(int target);
  // Waits for the operations so far, and throws the target's first failure that is not yet
  // reported.
  void finish(int target);

  bool is_idle() const { return underway_.empty() && unconfirmed_.empty() && failures_.empty(); }

 private:
  Handle add(int target, Task task);
  void ask(int target, const Command& command);
  void wait_for(int target);
  void remove_completed();
  void record_failure(int target, const Task& pending);

  const Wire& wire_;
  bool may_be_refused_;
  std::deque<std::pair<int, Handle>> underway_;  // With their targets. The oldest is not done.
  std::uint64_t cleared_count_ = 0;
  std::set<int> unconfirmed_;
  std::map<int, std::exception_ptr> failures_;  // By target.
};

}  // namespace troupe::window
