// The engine's progress loop: it polls the sources of progress, resumes tasks, and waits.
//
// If a source throws, nothing can be said of the transfers under way. The engine then *breaks
// down*: it touches no request again, and every later call throws the same error.
#pragma once

#include <exception>
#include <vector>

#include "base/progress_source.h"
#include "base/queue.h"
#include "engine/lock.h"
#include "engine/wait_policy.h"
#include "engine/waiter.h"

namespace troupe {

class Progress {
 public:
  explicit Progress(Clock& clock) : clock_(clock) {}

  // Most sources have work so seldom that they are polled only after `request_poll`.
  enum class Polling : std::uint8_t { always, on_request };
  void add(ProgressSource& source, Polling polling);
  void remove(ProgressSource& source);
  // For work that cannot be done inside a transport's callback. The next turn will do it.
  void request_poll() { is_poll_requested_ = true; }
  // Keeps a sleeping thread from missing the next tick.
  void request_tick() { is_tick_requested_ = true; }

  // One turn: advances every request and task as far as one look allows. Returns whether anything
  // moved.
  bool advance();
  // Advances until nothing moves, within reason.
  void catch_up();
  // For a caller that is about to look at many requests: advances for about as long as that takes.
  void catch_up_for(std::size_t request_count, Duration latest_look = {});
  // Reads what has arrived, and does nothing else.
  void drain_transports();
  void run_ready_tasks();
  // What the loop does five times a second.
  void tick();

  // For a call that must not block. The condition may act when it is met, here and below: it is not
  // asked again.
  bool test(auto is_met) {
    if (is_met()) return true;
    catch_up();
    return is_met();
  }

  void wait_until(auto is_met) { wait_until(is_met, wait_policy_); }
  // These two return false if the deadline came first.
  bool wait_until(auto is_met, Time deadline) { return wait_until(is_met, wait_policy_, deadline); }
  bool wait_until(auto is_met, const WaitPolicy& policy, Time deadline = never) {
    for (Idleness idleness; !is_met();) {
      if (recent_time_ >= deadline) return false;
      if (advance()) {
        idleness = {};
      } else {
        rest(idleness, policy, deadline);
      }
    }
    lock_.wake_sleepers();
    return true;
  }
  // For a call of the program's, which may be in a deadlock. `list` is as a Waiter takes it.
  void block_until(auto is_met, const auto& list) {
    const Waiter waiter(first_waiter, caller, list);
    wait_until(is_met);
  }
  // The same for one that may be left with its requests as they are. It throws at that many
  // verdicts of deadlock: at the second, if the first may free others to release it.
  void block_until(auto is_met, const auto& list, int verdict_limit) {
    const Waiter waiter(first_waiter, caller, list);
    wait_until([&] {
      if (waiter.verdict_count >= verdict_limit) throw latest_deadlock.error();
      return is_met();
    });
  }
  // Lets another rank have this CPU.
  void yield();

  void make_ready(Join& join) { ready_tasks_.push(join); }
  void add_watch(Watch& watch) { watches_.push_back(&watch); }
  void remove_watch(Watch& watch) { std::erase(watches_, &watch); }
  bool has_tasks_to_run() const { return !watches_.empty() || !ready_tasks_.empty(); }
  // Whether only a peer or the program could make anything happen.
  bool is_idle() const;

  // Runs work that changes the engine's state, and breaks down if it throws.
  [[gnu::always_inline]] auto guarded(auto work) {
    check_not_broken();
    try {
      return work();
    } catch (...) {
      break_down(std::current_exception());
      throw;
    }
  }
  [[gnu::cold]] void break_down(std::exception_ptr cause) noexcept;
  // For an owner that must destroy requests which are not done.
  void abandon_requests() noexcept;
  bool is_broken() const { return breakdown_ != nullptr; }
  void check_not_broken() const {
    if (breakdown_) [[unlikely]]
      std::rethrow_exception(breakdown_);
  }

  Time now() const { return clock_.now(); }
  EngineLock& lock() { return lock_; }
  const WaitPolicy& wait_policy() const { return wait_policy_; }
  void set_wait_policy(const WaitPolicy& policy);

  Caller caller;
  Waiter* first_waiter = nullptr;  // Of the program's calls that are waiting.
  Failure latest_deadlock;
  int paused_task_count = 0;  // Tasks that wait for something other than the engine.

 private:
  struct Idleness {
    unsigned spins = 0;
    bool may_spin = true;
    Time since;
  };

  void poll_watches();
  bool poll_rarely(Time now);
  void rest(Idleness& idleness, const WaitPolicy& policy, Time deadline);
  void sleep(Time deadline);

  Clock& clock_;
  EngineLock lock_;
  std::vector<ProgressSource*> sources_;
  std::vector<ProgressSource*> always_polled_;
  std::vector<ProgressSource*> polled_on_request_;
  bool is_poll_requested_ = false;
  bool is_tick_requested_ = false;
  WaitPolicy wait_policy_;
  Queue<Join> ready_tasks_;
  std::vector<Watch*> watches_;
  unsigned turn_count_ = 0;
  unsigned yield_count_ = 0;
  Time recent_time_;
  Time next_rare_poll_;
  Time next_tick_;
  std::exception_ptr breakdown_;
};

}  // namespace troupe
