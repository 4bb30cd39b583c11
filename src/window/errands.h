#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>

#include "window/command.h"

namespace troupe::window {

// The commands that this member has sent to others' servers, and has not yet seen the end of.
class Errands {
 public:
  using Errand = std::shared_ptr<const Task>;
  // Of the operand and the result, which may outlive their datatypes' handles.
  using Layouts = std::array<std::shared_ptr<const Layout>, 2>;

  // If the targets may refuse an access, only a confirmation says whether they have.
  Errands(const Wire& wire, bool may_be_refused) : wire_(wire), may_be_refused_(may_be_refused) {}

  // The access's target has offsets for addresses. The errand ends once its buffers are free.
  Errand start(int target, const Access& access, Layouts layouts);
  void ask_for_lock(int target, LockKind kind);
  void unlock(int target, LockKind kind);
  // These two take a rank, or `any` for all. After the first, `finish` shows that the accesses so
  // far have taken effect.
  void ask_for_confirmation(int target);
  // Waits for the errands so far, and throws the target's first failure that has not been thrown.
  void finish(int target);

  bool is_idle() const { return underway_.empty() && unconfirmed_.empty() && failures_.empty(); }

 private:
  Errand add(int target, Task task);
  void ask(int target, const Command& command);
  void wait_for(int target);
  void clear_away();
  void note_end(int target, const Task& errand);

  const Wire& wire_;
  bool may_be_refused_;
  std::deque<std::pair<int, Errand>> underway_;  // With their targets. The oldest is not done.
  std::uint64_t cleared_count_ = 0;
  std::set<int> unconfirmed_;
  std::map<int, std::exception_ptr> failures_;  // By target.
};

}  // namespace troupe::window
