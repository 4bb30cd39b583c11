#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/system.h"

namespace troupe {

// The one lock around an engine. It is taken only while more than one thread can enter.
//
// One waiting thread at a time sleeps on the transports, without the lock; others wait for it to
// wake. A thread that comes in meanwhile may do what the sleepers are waiting for, or start what
// they must watch, so taking the lock wakes them.
class EngineLock {
 public:
  class Held {
   public:
    explicit Held(EngineLock& lock) : lock_(lock) {
      if (!lock.is_enabled()) {
        was_in_use_ = lock.is_in_use_unlocked_.load(std::memory_order_relaxed);
        lock.is_in_use_unlocked_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);  // See `enable_from_outside`.
        if (!lock.is_enabled()) [[likely]]
          return;
        lock.is_in_use_unlocked_.store(was_in_use_, std::memory_order_release);
      }
      is_locked_ = true;
      lock.enter();
    }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;
    ~Held() {
      if (is_locked_) {
        lock_.leave();
      } else {
        lock_.is_in_use_unlocked_.store(was_in_use_, std::memory_order_release);
      }
    }

   private:
    EngineLock& lock_;
    bool is_locked_ = false;
    bool was_in_use_ = false;  // By a call that has called back into the program.
  };

  // For calling back into the program, which may block or call MPI.
  class Released {
   public:
    explicit Released(EngineLock& lock) : lock_(lock.is_held_ ? &lock : nullptr) {
      if (lock_ == nullptr) return;
      ++lock_->callback_count_;
      lock_->leave();
    }
    Released(const Released&) = delete;
    Released& operator=(const Released&) = delete;
    ~Released() {
      if (lock_ == nullptr) return;
      lock_->enter();
      --lock_->callback_count_;
    }

   private:
    EngineLock* lock_;
  };

  void set_enabled(bool is_enabled) { is_enabled_.store(is_enabled, std::memory_order_relaxed); }
  bool is_enabled() const { return is_enabled_.load(std::memory_order_relaxed); }
  // For a thread that is not in the engine: enables the lock for good. Returns false if the thread
  // may not take it yet, because the program is in a call that began without it.
  bool enable_from_outside();
  bool is_wanted() const { return wanted_by_.load(std::memory_order_relaxed) > 0; }

  // Whether a thread has come in since the count was `entries`, or is in now and awake.
  bool has_been_used_since(std::uint64_t entries) const {
    return is_held_.load(std::memory_order_relaxed) || entry_count() != entries;
  }
  std::uint64_t entry_count() const { return entry_count_.load(std::memory_order_relaxed); }

  // Any thread may ring it, with or without the lock.
  const Doorbell& doorbell() const { return doorbell_; }

  // The rest are for the thread that is in the engine.
  bool is_in_callback() const { return callback_count_ > 0; }  // On any thread.
  bool has_sleeper() const { return has_sleeper_; }
  void wake_sleepers() const {
    if (has_sleeper_) doorbell_.ring();
  }
  // Lets other threads and processes run.
  void yield();
  // Runs `block`, which must return when the doorbell rings, as the one sleeper.
  void sleep_in(const std::function<void()>& block);
  void wait_for_sleeper(std::chrono::steady_clock::time_point deadline);

 private:
  void acquire();
  void enter();
  void leave();

  std::atomic<bool> is_enabled_ = false;
  std::atomic<bool> is_in_use_unlocked_ = false;
  std::atomic<int> wanted_by_ = 0;
  // Written only under the lock.
  std::atomic<std::uint64_t> entry_count_ = 0;
  std::atomic<bool> is_held_ = false;
  bool has_sleeper_ = false;
  int callback_count_ = 0;
  std::mutex mutex_;
  std::condition_variable sleeper_woke_;
  Doorbell doorbell_;
};

}  // namespace troupe
