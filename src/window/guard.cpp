#include "window/guard.h"

#include <sched.h>

#include "base/error.h"

namespace troupe::window {
namespace {

constexpr std::uint64_t step_of(LockKind kind) {
  return kind == LockKind::exclusive ? 1 : std::uint64_t{1} << 32;
}

}  // namespace

std::size_t Guard::bytes_for(std::size_t seat_count) {
  constexpr std::size_t line = alignof(State);
  return sizeof(State) + (seat_count * sizeof(Seat) + line - 1) / line * line;
}

// A writer waits for all who came before it, and a reader only for the writers.
bool Guard::is_turn_of(std::uint64_t ticket, LockKind kind) const {
  const std::uint64_t ahead = ticket - state_->departures;
  return kind == LockKind::exclusive ? ahead == 0 : static_cast<std::uint32_t>(ahead) == 0;
}

bool Guard::wake(Seat& seat) const {
  if (!seat.is_asleep.exchange(false)) return false;
  --state_->sleeper_count;
  return true;
}

Task Guard::lock(const Wire& wire, LockKind kind, std::size_t seat, int tag) const {
  const std::uint64_t ticket = state_->arrivals.fetch_add(step_of(kind));
  if (is_turn_of(ticket, kind)) return {};
  Seat& own = seats_[seat];
  own.ticket = ticket;
  own.kind = kind;
  own.rank = wire.members().rank();
  own.tag = tag;
  return await_turn(wire, *this, own);
}

// If another process has woken the seat, exactly one message is on its way, and must be taken.
Task Guard::await_turn(const Wire& wire, Guard guard, Seat& seat) {
  do {
    seat.is_asleep = true;
    ++guard.state_->sleeper_count;
    if (guard.is_turn_of(seat.ticket, seat.kind) && guard.wake(seat)) break;
    co_await receive(wire, any, seat.tag);
  } while (!guard.is_turn_of(seat.ticket, seat.kind));
}

void Guard::unlock(Wire& wire, LockKind kind) const {
  state_->departures += step_of(kind);
  if (state_->sleeper_count == 0) return;
  for (Seat& seat : seats_) {
    if (seat.is_asleep && is_turn_of(seat.ticket, seat.kind) && wake(seat))
      wire.signal(seat.rank, seat.tag);
  }
}

void Guard::Latched::wait_as(const Communicator& members) {
  constexpr unsigned spins_before_yielding = 1024;
  constexpr unsigned tries_between_checks = 4096;
  for (unsigned tries = 1;; ++tries) {
    const int holder = latch_.load(std::memory_order_relaxed) - 1;
    if (holder < 0 && try_to_take(latch_, members)) return;
    if (tries > spins_before_yielding) sched_yield();
    if (holder >= 0 && tries % tries_between_checks == 0 &&
        members.engine().has_died(members.group().peer(holder)))
      fail(ErrorClass::peer_lost, "rank {} died in the middle of an accumulate", holder);
  }
}

}  // namespace troupe::window
