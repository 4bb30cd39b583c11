#include "engine/lock.h"

#include <sched.h>

namespace troupe {

void EngineLock::acquire() {
  if (!mutex_.try_lock()) {
    ++wanted_by_;
    mutex_.lock();
    --wanted_by_;
  }
  is_held_.store(true, std::memory_order_relaxed);
}

void EngineLock::enter() {
  acquire();
  entry_count_.store(entry_count() + 1, std::memory_order_relaxed);
  wake_sleepers();
}

void EngineLock::leave() {
  is_held_.store(false, std::memory_order_relaxed);
  mutex_.unlock();
}

void EngineLock::yield() {
  const bool was_held = is_held_;
  if (was_held) leave();
  sched_yield();
  if (was_held) acquire();
}

void EngineLock::sleep_in(const std::function<void()>& block) {
  const bool was_held = is_held_;
  has_sleeper_ = true;
  if (was_held) leave();
  block();
  if (was_held) acquire();
  has_sleeper_ = false;
  sleeper_woke_.notify_all();
}

void EngineLock::wait_for_sleeper(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock held(mutex_, std::adopt_lock);
  is_held_.store(false, std::memory_order_relaxed);
  sleeper_woke_.wait_until(held, deadline);
  is_held_.store(true, std::memory_order_relaxed);
  held.release();
}

}  // namespace troupe
