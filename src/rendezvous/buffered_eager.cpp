// Buffered eager, within a node: the sender copies the whole payload into its bounce buffers
// unasked, which ends the send. The receiver copies it out as it comes in, or whenever it is
// matched.
//
// An unexpected message waits in its sender's memory, and so costs no credit.
#include <algorithm>

#include "rendezvous/protocols.h"
#include "transport/shm/shm_transport.h"

namespace troupe::rendezvous {
namespace {

class BufferedEager final : public Protocol {
 public:
  BufferedEager(Owner& owner, Sends& sends, shm::ShmTransport& node)
      : Protocol(ProtocolId::buffered_eager, owner, sends), node_(node) {}

  bool start(const Route& route, Outgoing& outgoing) override {
    shm::Link& link = node_.link_to(route.peer);
    if (!link.writer || !link.unsent.empty()) return false;
    shm::RingWriter& writer = *link.writer;
    const Buffer& payload = outgoing.payload;
    const std::size_t count = (payload.size() + shm::bounce_bytes - 1) / shm::bounce_bytes;
    const std::size_t fragment = writer.fragment_bytes(payload.size());
    if (!writer.has_cells(2 + payload.size() / fragment)) return false;
    if (!writer.may_take(count, kept_for_two_copy)) {
      node_.reclaim_bounce_buffers();
      if (!writer.may_take(count, kept_for_two_copy)) return false;
    }

    Placement placement{payload.size()};
    std::size_t filled = 0;  // The first buffers may have been filled for another reader.
    for (std::size_t index = 0, offset = 0; index < count; ++index, offset += shm::bounce_bytes) {
      const shm::BouncePool::Contents contents{
          outgoing.payload_id, offset, std::min(shm::bounce_bytes, payload.size() - offset)};
      const auto found = filled == offset ? writer.take_filled(contents) : std::nullopt;
      if (found) filled += contents.bytes;
      placement.buffers[index] = found ? *found : writer.take_empty(contents);
    }
    Header header = outgoing.header;
    header.bytes = sizeof placement;
    writer.write(header, as_payload(placement));

    do {
      const std::size_t bytes = std::min(fragment, payload.size() - filled);
      if (bytes > 0) {
        writer.fill_bounce_buffer(
            placement.buffers[filled / shm::bounce_bytes] * shm::bounce_bytes +
                filled % shm::bounce_bytes,
            payload.slice(filled, bytes));
      }
      filled += bytes;
      writer.write(Step{.number = filled}.header(id, route));
    } while (filled < payload.size());
    return true;
  }

  bool on_request(PeerId peer, Header header, std::span<const std::byte> payload) override {
    const std::optional<Placement> placement = from_payload<Placement>(payload);
    if (!placement) return false;
    const Handle handle =
        arrivals_.add({*placement, peer, header.world, node_.link_to(peer).reader_number});
    if (peer >= latest_.size()) latest_.resize(peer + 1);
    latest_[peer] = handle;
    header.bytes = placement->bytes;
    owner_.on_request(peer, header, {.bytes = placement->bytes, .key = handle});
    return true;
  }

  // The only step says how much of the peer's latest payload is in.
  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> /*payload*/) override {
    Arrival* arrival = peer < latest_.size() ? arrivals_.find(latest_[peer]) : nullptr;
    if (arrival == nullptr) return false;
    arrival->filled = step.number;
    return copy_out(latest_[peer], *arrival);
  }

  bool get(const Route& /*route*/, Incoming& incoming) override {
    Arrival& arrival = *arrivals_.find(incoming.request.key);
    arrival.incoming = &incoming;
    copy_out(incoming.request.key, arrival);
    return true;
  }

  void discard(PeerId /*peer*/, const Request& request) override { give_up(request.key); }

  void withdraw(const Route& route) override {
    for (const Handle handle : arrivals_.handles_where([&](const Arrival& each) {
           return each.incoming != nullptr && each.peer == route.peer &&
                  each.world == route.own_world;
         })) {
      Incoming& incoming = *arrivals_.find(handle)->incoming;
      give_up(handle);
      owner_.on_receive_ended(incoming);
    }
  }

 private:
  // Payloads that nobody wants yet must leave some bounce buffers for those that are wanted.
  static constexpr std::size_t kept_for_two_copy = 8;

  // The payload of the request.
  struct Placement {
    std::uint64_t bytes = 0;
    std::array<shm::BounceIndex, most_buffered_bytes / shm::bounce_bytes> buffers{};
  };

  struct Arrival {
    Placement placement;
    PeerId peer = 0;
    WorldNumber world = 0;
    std::uint64_t reader_number = 0;
    std::size_t filled = 0;
    std::size_t copied = 0;
    Incoming* incoming = nullptr;
  };

  // Null if the sender has dropped the ring, and taken its bounce buffers back.
  shm::RingReader* reader_of(const Arrival& arrival) const {
    shm::Link& link = node_.link_to(arrival.peer);
    return link.reader && link.reader_number == arrival.reader_number ? &*link.reader : nullptr;
  }

  // Returns whether that has ended a receive.
  bool copy_out(Handle handle, Arrival& arrival) {
    shm::RingReader* reader = arrival.incoming != nullptr ? reader_of(arrival) : nullptr;
    if (reader == nullptr) return false;
    const Destination& destination = arrival.incoming->destination;
    for (std::size_t& copied = arrival.copied; copied < arrival.filled;) {
      const std::size_t number = copied / shm::bounce_bytes;
      const shm::BounceIndex index = arrival.placement.buffers[number];
      const std::size_t end = std::min(arrival.filled, (number + 1) * shm::bounce_bytes);
      if (const std::size_t wanted = std::min(end, destination.buffer.size()); wanted > copied)
        destination.write(copied,
                          {reader->at(index) + copied % shm::bounce_bytes, wanted - copied});
      copied = end;
      if (end % shm::bounce_bytes == 0 || end == arrival.placement.bytes) reader->give_back(index);
    }
    if (arrival.copied < arrival.placement.bytes) return false;
    owner_.on_receive_ended(*arrivals_.take(handle).incoming);
    return true;
  }

  // The sender takes no buffer back until it has filled them all, so they can be returned early.
  void give_up(Handle handle) {
    const Arrival arrival = arrivals_.take(handle);
    shm::RingReader* reader = reader_of(arrival);
    for (std::size_t number = arrival.copied / shm::bounce_bytes;
         reader != nullptr && number * shm::bounce_bytes < arrival.placement.bytes; ++number)
      reader->give_back(arrival.placement.buffers[number]);
  }

  shm::ShmTransport& node_;
  HandleMap<Arrival> arrivals_;
  std::vector<Handle> latest_;  // By peer.
};

}  // namespace

std::unique_ptr<Protocol> make_buffered_eager(Owner& owner, Sends& sends, shm::ShmTransport& node) {
  return std::make_unique<BufferedEager>(owner, sends, node);
}

}  // namespace troupe::rendezvous
