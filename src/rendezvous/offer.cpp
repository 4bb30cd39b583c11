#include "rendezvous/offer.h"

namespace troupe::rendezvous {

namespace {

// A process never uses a handle twice.
std::uint64_t token_of(const Card& sender, Handle send) {
  return (sender.identity ^ send << 1) | 1;
}

}  // namespace

Offer::Offer(const Buffer& payload, const Card& own_card, Handle send)
    : terms_{token_of(own_card, send), placement_of(payload)} {
  if (payload.is_contiguous()) return;
  terms_.skipped_bytes = payload.skipped_bytes();
  terms_.items.bytes += payload.skipped_bytes();
  terms_.description = kept_description_of(*payload.layout());
}

// The program may write to the buffer next, and a receiver that sees that must see this.
Offer::~Offer() {
  *static_cast<volatile std::uint64_t*>(&terms_.token) = 0;
  std::atomic_thread_fence(std::memory_order_release);
}

std::unique_ptr<OfferReader> OfferReader::open(shm::ShmTransport& node, PeerId sender,
                                               const Request& request) {
  shm::Link& link = node.link_to(sender);
  auto reader = std::make_unique<OfferReader>();
  reader->address_ = displaced(nullptr, static_cast<std::ptrdiff_t>(request.key));
  reader->token_ = token_of(node.peers().card_of(sender), request.send);
  Offer::Terms terms;
  const auto read = [&](const void* from, auto into) {
    return link.memory->read(from, std::as_writable_bytes(into)) && reader->is_still_offered(link);
  };
  if (request.key == 0 || !reader->is_still_offered(link) ||
      !read(reader->address_, std::span(&terms, 1)))
    return nullptr;
  std::vector<DescribedPiece> description(terms.description.size());
  if (!description.empty() && !read(terms.description.data(), std::span(description)))
    return nullptr;
  const DescribedView& items = reader->items_.emplace(terms.items, description);
  reader->payload_ = items.at(nullptr).slice(terms.skipped_bytes, request.bytes);
  return reader;
}

bool OfferReader::move(shm::Link& sender, std::size_t offset, std::size_t bytes,
                       const Destination& destination) {
  const bool is_direct = destination.accepts_direct_copy();
  if (!is_direct) staged_.resize(bytes);
  const std::span into = is_direct ? destination.buffer.slice(offset, bytes).bytes() : staged_;
  if (!is_still_offered(sender) || !sender.memory->gather(payload_.slice(offset, bytes), into) ||
      !is_still_offered(sender))
    return false;
  if (!is_direct) destination.write(offset, staged_);
  return true;
}

// A sender whose engine has broken down keeps its offers, but bars its peers.
bool OfferReader::is_still_offered(shm::Link& sender) const {
  std::atomic_thread_fence(std::memory_order_acquire);
  std::uint64_t token = 0;
  return sender.reader && !sender.reader_has_hung_up && !sender.reader->is_barred() &&
         sender.memory->read(address_, std::as_writable_bytes(std::span(&token, 1))) &&
         token == token_;
}

}  // namespace troupe::rendezvous
