#include "transport/shm/borrowing.h"

#include <algorithm>

#include "topology/caches.h"

namespace troupe::shm {
namespace {

// Other rings and other threads wait meanwhile.
constexpr std::size_t most_bytes_a_turn = 256 << 10;

}  // namespace

bool Borrower::borrow(Incoming& incoming, std::uint64_t target) {
  const auto offer = offers_.extract(incoming.ticket);
  const std::size_t bytes = incoming.destination.buffer.size();
  if (!offer || !heap_.reach(offer.mapped() + bytes)) return false;
  incoming.moved = target == nowhere ? 0 : bytes / 2 / line_bytes * line_bytes;
  loans_.push_back({&incoming, offer.mapped(), target, incoming.moved, incoming.moved == 0});
  return true;
}

void Borrower::place(const Outgoing& outgoing, const Cell::Reference& target) {
  const std::size_t bytes = heap_.reach(target.offset + target.bytes) ? target.bytes : 0;
  placements_.push_back({outgoing.payload.bytes().first(bytes), target.offset, bytes,
                         outgrows_the_cache(outgoing.payload.size())});
}

void Borrower::note_placed(std::size_t bytes) {
  Loan& loan = *std::ranges::find_if(loans_, &Loan::senders_share);
  // If the sender had no room to map our heap, we copy all of it.
  if (std::exchange(loan.senders_share, 0) != bytes) loan.incoming->moved = 0;
}

bool Borrower::advance(RingReader& reader, RingWriter& writer, Listener& listener) {
  const bool has_placed = !placements_.empty() && advance_placements(reader, writer);
  return advance_loans(reader, writer, listener) || has_placed;
}

bool Borrower::advance_placements(RingReader& reader, RingWriter& writer) {
  Placement& placement = placements_.front();
  const auto part = placement.rest.first(std::min(placement.rest.size(), most_bytes_a_turn));
  reader.set_placing(true);
  const bool is_barred = reader.is_barred();
  if (!is_barred && !part.empty())
    (placement.is_vast ? stream_bytes : copy_bytes)(heap_.at(placement.target), part.data(),
                                                    part.size());
  reader.set_placing(false);
  if (is_barred) return false;  // The news that the peer has left will end the send.

  placement.rest = placement.rest.subspan(part.size());
  placement.target += part.size();
  if (!placement.rest.empty() || !writer.write(CellKind::placed, {.bytes = placement.bytes}))
    return !part.empty();
  placements_.pop_front();
  return true;
}

// A loan whose sender is away must not hold up the next.
bool Borrower::advance_loans(const RingReader& reader, RingWriter& writer, Listener& listener) {
  for (auto loan = loans_.begin(); loan != loans_.end(); ++loan) {
    Incoming& incoming = *loan->incoming;
    if (!loan->is_asked_for) {
      if (!writer.write(CellKind::fetch, {loan->target, loan->senders_share, incoming.ticket}))
        return false;
      loan->is_asked_for = true;
    }
    const std::size_t wanted = incoming.destination.buffer.size();
    const std::size_t bytes = std::min(wanted - incoming.moved, most_bytes_a_turn);
    if (bytes > 0)
      incoming.destination.write(incoming.moved, {heap_.at(loan->source + incoming.moved), bytes});
    incoming.moved += bytes;
    std::atomic_thread_fence(std::memory_order_acquire);
    if (incoming.moved == wanted && loan->senders_share == 0 && !reader.is_barred() &&
        writer.write(CellKind::taken, {.ticket = incoming.ticket})) {
      loans_.erase(loan);
      listener.on_fetched(incoming);
      return true;
    }
    if (bytes > 0) return true;
  }
  return false;
}

}  // namespace troupe::shm
