// What protects one member's part of a window. It lives in memory that all who map the part share.
//
// The *lock* is MPI_Win_lock's: a readers-writer ticket lock, so it is granted in the order asked.
// Whoever must wait says so in its *seat*, and the holder that lets it in sends it a message. It
// can then sleep as any receiver does, fail if the holder dies, and be found in a deadlock.
//
// The *latch* makes accumulates atomic, whatever their type. Its holder never waits.
#pragma once

#include <atomic>
#include <span>

#include "window/wire.h"

namespace troupe::window {

enum class LockKind : std::uint8_t { shared, exclusive };

class Guard {
 public:
  // Each process that maps the part has a seat, and the last is for its owner's server.
  static std::size_t bytes_for(std::size_t seat_count);

  Guard() = default;
  // The memory begins as zeros.
  Guard(std::byte* memory, std::size_t seat_count)
      : state_(reinterpret_cast<State*>(memory)),
        seats_(reinterpret_cast<Seat*>(memory + sizeof(State)), seat_count) {}

  explicit operator bool() const { return state_ != nullptr; }
  std::size_t server_seat() const { return seats_.size() - 1; }

  // The task waits for a message with that tag.
  Task lock(const Wire& wire, LockKind kind, std::size_t seat, int tag) const;
  void unlock(Wire& wire, LockKind kind) const;

  // Does work that cannot throw under the latch, and returns true, unless it would have to wait.
  bool try_latched(const Communicator& members, auto work) const {
    if (!try_to_take(state_->latch, members)) return false;
    work();
    state_->latch.store(0, std::memory_order_release);
    return true;
  }

  class Latched {
   public:
    Latched(const Guard& guard, const Communicator& members) : latch_(guard.state_->latch) {
      if (!try_to_take(latch_, members)) [[unlikely]]
        wait_as(members);
    }
    Latched(const Latched&) = delete;
    Latched& operator=(const Latched&) = delete;
    ~Latched() { latch_.store(0, std::memory_order_release); }

   private:
    void wait_as(const Communicator& members);

    std::atomic<int>& latch_;
  };

 private:
  // The counts of writers are in their low halves, and those of readers in their high halves.
  struct State {
    alignas(64) std::atomic<int> latch;  // Its holder's rank, plus one.
    alignas(64) std::atomic<std::uint64_t> arrivals;
    std::atomic<std::uint64_t> departures;
    std::atomic<int> sleeper_count;
  };
  struct Seat {
    std::atomic<std::uint64_t> ticket;
    std::atomic<int> rank;
    std::atomic<int> tag;
    std::atomic<LockKind> kind;
    std::atomic<bool> is_asleep;
  };

  static bool try_to_take(std::atomic<int>& latch, const Communicator& members) {
    int nobody = 0;
    return latch.compare_exchange_weak(nobody, members.rank() + 1, std::memory_order_acquire);
  }
  bool is_turn_of(std::uint64_t ticket, LockKind kind) const;
  // Returns whether this call was the one that woke it.
  bool wake(Seat& seat) const;
  static Task await_turn(const Wire& wire, Guard guard, Seat& seat);

  State* state_ = nullptr;
  std::span<Seat> seats_;
};

}  // namespace troupe::window
