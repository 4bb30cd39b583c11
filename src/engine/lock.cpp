#include "engine/lock.h"

#include <sched.h>

namespace troupe {

void EngineLock::acquire() {
  if (!mutex_.try_lock()) {
    ++wanted_by_;
    mutex_.lock();
    --wanted_by_;
  }
  is_held_ = true;
}

void EngineLock::enter() {
  acquire();
  ++entry_count_;
  wake_sleepers();
}

void EngineLock::leave() {
  is_held_ = false;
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

void EngineLock::wait_for_sleeper() {
  std::unique_lock held(mutex_, std::adopt_lock);
  is_held_ = false;
  sleeper_woke_.wait(held);
  is_held_ = true;
  held.release();
}

}  // namespace troupe
