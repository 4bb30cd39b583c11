// Moving a payload in one copy, when it is in its sender's heap.
//
// The offer says where it is, and the receiver *borrows* it: copies or reduces it from there, and
// says that it is taken. If the destination is in a heap too, the receiver asks the sender to
// *place* the first half meanwhile, so that both cores work.
//
// A process that forgets a peer bars it from its heap. A borrower looks at the bar after it has
// read, and a placer before it writes, having said that it is about to.
#pragma once

#include <list>
#include <map>

#include "transport/shm/heap.h"
#include "transport/shm/ring_reader.h"
#include "transport/shm/ring_writer.h"

namespace troupe::shm {

// All that one process does in one peer's heap.
class Borrower {
 public:
  explicit Borrower(const Descriptor& peers_heap) : heap_(peers_heap) {}

  void note_offer(const Cell& offer) { offers_[offer.reference.ticket] = offer.reference.offset; }
  // Returns false if that offer must be fetched in fragments instead. `target` is the
  // destination's place in our own heap if the sender is to help, and otherwise nowhere.
  bool borrow(Incoming& incoming, std::uint64_t target);
  void place(const Outgoing& outgoing, const Cell::Reference& target);
  void note_placed(std::size_t bytes);

  bool is_idle() const { return loans_.empty() && placements_.empty(); }
  // Does a little of the work, and returns whether there was any.
  bool advance(RingReader& reader, RingWriter& writer, Listener& listener);

 private:
  struct Loan {
    Incoming* incoming;
    std::uint64_t source;
    std::uint64_t target;
    std::size_t senders_share;  // Zero once it has been placed.
    bool is_asked_for;
  };
  struct Placement {
    std::span<const std::byte> rest;
    std::uint64_t target;
    std::size_t bytes;
    bool is_non_temporal;
  };

  bool advance_placements(RingReader& reader, RingWriter& writer);
  bool advance_loans(const RingReader& reader, RingWriter& writer, Listener& listener);

  HeapView heap_;
  std::map<Ticket, std::uint64_t> offers_;  // Their offsets.
  std::list<Loan> loans_;
  std::list<Placement> placements_;
};

}  // namespace troupe::shm
