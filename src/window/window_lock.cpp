#include "window/window_lock.h"

#include <sched.h>

#include "base/error.h"

namespace troupe::window {
namespace {

constexpr std::uint64_t step_of(LockKind kind) {
  return kind == LockKind::exclusive ? 1 : std::uint64_t{1} << 32;
}

}  // namespace

std::size_t WindowLock::bytes_for(std::size_t entry_count) {
  constexpr std::size_t line = alignof(State);
  return sizeof(State) + (entry_count * sizeof(WaitEntry) + line - 1) / line * line;
}

// An exclusive lock waits for all earlier tickets, and a shared lock only for the exclusive ones.
bool WindowLock::is_turn_of(std::uint64_t ticket, LockKind kind) const {
  const std::uint64_t ahead = ticket - state_->tickets_released;
  return kind == LockKind::exclusive ? ahead == 0 : static_cast<std::uint32_t>(ahead) == 0;
}

bool WindowLock::wake(WaitEntry& entry) const {
  if (!entry.is_asleep.exchange(false)) return false;
  --state_->sleeper_count;
  return true;
}

Task WindowLock::lock(const Wire& wire, LockKind kind, std::size_t entry, int tag) const {
  const std::uint64_t ticket = state_->tickets_issued.fetch_add(step_of(kind));
  if (is_turn_of(ticket, kind)) return {};
  WaitEntry& own = entries_[entry];
  own.ticket = ticket;
  own.kind = kind;
  own.rank = wire.members().rank();
  own.tag = tag;
  return await_turn(wire, *this, own);
}

// If another process cleared `is_asleep`, it has sent exactly one message, which must be received.
Task WindowLock::await_turn(const Wire& wire, WindowLock locks, WaitEntry& entry) {
  do {
    entry.is_asleep = true;
    ++locks.state_->sleeper_count;
    if (locks.is_turn_of(entry.ticket, entry.kind) && locks.wake(entry)) break;
    co_await receive(wire, any, entry.tag);
  } while (!locks.is_turn_of(entry.ticket, entry.kind));
}

void WindowLock::unlock(Wire& wire, LockKind kind) const {
  state_->tickets_released += step_of(kind);
  if (state_->sleeper_count == 0) return;
  for (WaitEntry& entry : entries_) {
    if (entry.is_asleep && is_turn_of(entry.ticket, entry.kind) && wake(entry))
      wire.signal(entry.rank, entry.tag);
  }
}

void WindowLock::AccumulateLock::wait_as(const Communicator& members) {
  constexpr unsigned spins_before_yielding = 1024;
  constexpr unsigned tries_between_checks = 4096;
  for (unsigned tries = 1;; ++tries) {
    const int holder = holder_.load(std::memory_order_relaxed) - 1;
    if (holder < 0 && try_to_take(holder_, members)) return;
    if (tries > spins_before_yielding) sched_yield();
    if (holder >= 0 && tries % tries_between_checks == 0 &&
        members.engine().messaging.routes.has_died(members.member(holder)))
      fail(ErrorClass::peer_lost, "rank {} died in the middle of an accumulate", holder);
  }
}

}  // namespace troupe::window
