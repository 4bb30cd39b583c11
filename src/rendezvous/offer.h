// A send buffer in private memory, which a receiver on the same node reads by cross-memory attach.
//
// The sender keeps an *offer* for as long as its send lasts, and the request has its address. The
// offer describes the buffer, and holds a *token* that only that process has, and only for that
// send. The receiver reads the token before and after the payload. If it is there both times, the
// pid was not another process's, and the send had neither ended nor been withdrawn.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "data/description.h"
#include "data/destination.h"
#include "rendezvous/protocol.h"
#include "transport/shm/shm_transport.h"

namespace troupe::rendezvous {

class Offer {
 public:
  // The payload is in host memory.
  Offer(const Buffer& payload, const Card& own_card, Handle send);
  Offer(const Offer&) = delete;
  Offer& operator=(const Offer&) = delete;
  ~Offer();

  std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(&terms_); }

 private:
  friend class OfferReader;

  // The addresses are the sender's.
  struct Terms {
    std::uint64_t token = 0;
    Placement items;  // From the start of the first, so it includes the skipped bytes.
    std::size_t skipped_bytes = 0;
    std::span<const DescribedPiece> description;
  };

  Terms terms_;
};

class OfferReader {
 public:
  // Other rings and other threads wait while it moves a part.
  static constexpr std::size_t most_bytes_a_turn = 256 << 10;

  // Null if the offer cannot be read, or is no longer there.
  static std::unique_ptr<OfferReader> open(shm::ShmTransport& node, PeerId sender,
                                           const Request& request);

  // Moves that part of the payload, and returns whether it has. If not, that part of a destination
  // that accepts a direct copy may hold anything, and any other destination is as it was.
  bool move(shm::Link& sender, std::size_t offset, std::size_t bytes,
            const Destination& destination);

 private:
  bool is_still_offered(shm::Link& sender) const;

  const void* address_ = nullptr;
  std::uint64_t token_ = 0;
  std::optional<DescribedView> items_;
  Buffer payload_;  // At the sender's addresses.
  std::vector<std::byte> staged_;
};

}  // namespace troupe::rendezvous
