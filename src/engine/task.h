#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <utility>

#include "base/pool.h"

namespace troupe {

// A coroutine that the engine resumes as its requests complete. It starts at once, and another task
// may await it. Its first parameter must offer `pool()`, which supplies its frame.
class [[nodiscard]] Task {
 public:
  class promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  class promise_type {
   public:
    template <typename First, typename... Rest>
    static void* operator new(std::size_t bytes, First& first, const Rest&... /*rest*/) {
      return new (first.pool().allocate(sizeof(Origin) + bytes)) Origin{&first.pool()} + 1;
    }
    // Were it not inlined, GCC would warn that it does not match a template.
    [[gnu::always_inline]] static void operator delete(void* frame, std::size_t bytes) {
      Origin* origin = static_cast<Origin*>(frame) - 1;
      origin->pool->release(origin, sizeof(Origin) + bytes);
    }

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { failure_ = std::current_exception(); }

    auto final_suspend() noexcept {
      struct ResumeParent : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle finished) noexcept {
          return finished.promise().parent_;
        }
      };
      is_done_ = true;
      return ResumeParent{};
    }

   private:
    friend Task;
    struct alignas(std::max_align_t) Origin {
      Pool* pool;
    };

    bool is_done_ = false;
    std::coroutine_handle<> parent_ = std::noop_coroutine();
    std::exception_ptr failure_;
  };

  Task() = default;  // Done already.
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool has_frame() const { return handle_ != nullptr; }
  bool is_done() const { return !handle_ || handle_.promise().is_done_; }
  std::exception_ptr failure() const { return handle_ ? handle_.promise().failure_ : nullptr; }
  void rethrow_failure() const {
    if (handle_ && handle_.promise().failure_) std::rethrow_exception(handle_.promise().failure_);
  }

  bool await_ready() const { return is_done(); }
  void await_suspend(std::coroutine_handle<> parent) const { handle_.promise().parent_ = parent; }
  void await_resume() const { rethrow_failure(); }

 private:
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace troupe
