#pragma once

#include <functional>

#include "boundary.h"

namespace troupe::python {

// Shows the engine that a Python call is waiting, over any number of turns. Make and destroy it
// with the GIL.
class LongWait {
 public:
  static constexpr std::chrono::milliseconds turn{50};  // Between looks for Ctrl-C.

  LongWait(const char* call, bool has_deadline, std::function<void(Dependencies&)> list);
  LongWait(const LongWait&) = delete;
  LongWait& operator=(const LongWait&) = delete;
  ~LongWait();

  // Call it at each turn, with the GIL. No deadlock is certain while a native thread could send.
  void look_at_threads();
  // With the engine's lock. As in Engine::block_until, others fail first.
  bool is_deadlocked() const { return waiter_->verdict_count > 1; }

 private:
  std::function<void(Dependencies&)> list_;
  Waiter::Script script_{};
  bool is_only_python_thread_ = false;
  Time next_look_;
  int quiet_looks_ = 0;  // In a row.
  std::optional<Waiter> waiter_;
};

}  // namespace troupe::python
