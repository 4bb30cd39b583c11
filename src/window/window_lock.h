// The two locks on one rank's part of a window. They live in memory that is shared by every process
// that maps the part.
//
// The *window lock* is MPI_Win_lock's: a readers-writer ticket lock, so it is granted in the order
// asked. A process that must wait records that in its WaitEntry, and the holder sends it a message
// on unlocking. Waiting is thus an ordinary receive: it can sleep, it fails if the holder dies, and
// the deadlock detector sees it.
//
// The *accumulate lock* is a spin lock that makes accumulates of any type atomic. Its holder never
// waits for anything.
#pragma once

#include <atomic>
#include <span>

#include "window/wire.h"

namespace troupe::window {

enum class LockKind : std::uint8_t { shared, exclusive };

class WindowLock {
 public:
  // There is a wait entry for each process that maps the part, and a last one for the owner's
  // server.
  static std::size_t bytes_for(std::size_t entry_count);

  WindowLock() = default;
  // The memory begins as zeros.
  WindowLock(std::byte* memory, std::size_t entry_count)
      : state_(reinterpret_cast<State*>(memory)),
        entries_(reinterpret_cast<WaitEntry*>(memory + sizeof(State)), entry_count) {}

  explicit operator bool() const { return state_ != nullptr; }
  std::size_t server_entry() const { return entries_.size() - 1; }

  // Takes the window lock. If it is busy, the task waits for a wake-up message with that tag.
  Task lock(const Wire& wire, LockKind kind, std::size_t entry, int tag) const;
  void unlock(Wire& wire, LockKind kind) const;

  class AccumulateLock {
   public:
    AccumulateLock(const WindowLock& locks, const Communicator& members)
        : holder_(locks.state_->accumulate_lock) {
      if (!try_to_take(holder_, members)) [[unlikely]]
        wait_as(members);
    }
    AccumulateLock(const AccumulateLock&) = delete;
    AccumulateLock& operator=(const AccumulateLock&) = delete;
    ~AccumulateLock() { holder_.store(0, std::memory_order_release); }

   private:
    void wait_as(const Communicator& members);

    std::atomic<int>& holder_;
  };

 private:
  // Each counter has exclusive locks in its low 32 bits, and shared locks in its high 32 bits.
  struct State {
    alignas(64) std::atomic<int> accumulate_lock;  // Its holder's rank, plus one.
    alignas(64) std::atomic<std::uint64_t> tickets_issued;
    std::atomic<std::uint64_t> tickets_released;
    std::atomic<int> sleeper_count;
  };
  struct WaitEntry {
    std::atomic<std::uint64_t> ticket;
    std::atomic<int> rank;
    std::atomic<int> tag;
    std::atomic<LockKind> kind;
    std::atomic<bool> is_asleep;
  };

  static bool try_to_take(std::atomic<int>& accumulate_lock, const Communicator& members) {
    int nobody = 0;
    return accumulate_lock.compare_exchange_weak(nobody, members.rank() + 1,
                                                 std::memory_order_acquire);
  }
  bool is_turn_of(std::uint64_t ticket, LockKind kind) const;
  // Marks the waiter as awake. Returns false if another process did so first.
  bool wake(WaitEntry& entry) const;
  static Task await_turn(const Wire& wire, WindowLock locks, WaitEntry& entry);

  State* state_ = nullptr;
  std::span<WaitEntry> entries_;
};

}  // namespace troupe::window
