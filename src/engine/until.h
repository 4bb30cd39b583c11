#pragma once

#include <exception>

#include "engine/engine.h"
#include "engine/task.h"

namespace troupe {

// Lets a task await a condition that no message announces, such as the end of a GPU's work. The
// engine asks again whenever it advances. What the condition throws, the task gets.
template <typename Condition>
class Until final : Watch {
 public:
  Until(Engine& engine, Condition condition, PollInterval interval = PollInterval::microseconds)
      : Watch(interval), engine_(engine), condition_(condition) {}
  Until(const Until&) = delete;
  Until& operator=(const Until&) = delete;
  ~Until() { engine_.progress.remove_watch(*this); }

  bool await_ready() { return is_met(); }
  void await_suspend(std::coroutine_handle<> waiting) {
    task = waiting;
    engine_.progress.add_watch(*this);
  }
  void await_resume() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  bool is_met() noexcept override {
    try {
      return condition_();
    } catch (...) {
      failure_ = std::current_exception();
      return true;
    }
  }

  Engine& engine_;
  Condition condition_;
  std::exception_ptr failure_;
};

template <typename Condition>
Task poll_until(Engine& engine, Condition condition) {
  co_await Until(engine, condition);
}

}  // namespace troupe
