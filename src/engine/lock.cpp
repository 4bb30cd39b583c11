#include "engine/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace troupe {

// A call marks the engine as in use and then looks at the lock, and this does the reverse, so one
// sees the other. The calls have no fence: the kernel puts one between their two steps for us, and
// where it will not, the mark is visible long before the pause is over.
bool EngineLock::enable_from_outside() {
  constexpr int most_looks = 20;
  constexpr std::chrono::milliseconds pause{1};
  const auto is_free = [&] {
    for (int looks = 0; looks < most_looks; ++looks) {
      std::this_thread::sleep_for(pause);
      if (!is_in_use_unlocked_.load(std::memory_order_acquire)) return true;
    }
    return false;
  };
  if (!is_free()) return false;  // A program that stays in MPI can do without the lock.
  {
    const std::scoped_lock held(mutex_);  // MPI_Init holds it until it has chosen.
    if (!is_enabled_.exchange(true)) syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
  }
  return is_free();
}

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
