// Buffered eager, within a node: the sender copies the whole payload into its bounce buffers
// unasked, which ends the send. The receiver copies it out as it comes in, or whenever it is
// matched. A reply goes in a reply buffer instead if it can; see transport/shm/reply_buffer.h.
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
    const std::size_t bytes = outgoing.payload.size();
    if (!link.writer->has_cells(2 + bytes / link.writer->fragment_bytes(bytes))) return false;
    return start_in_reply_buffer(link, route, outgoing) ||
           start_in_bounce_buffers(*link.writer, route, outgoing);
  }

  bool on_request(PeerId peer, Header header, std::span<const std::byte> payload) override {
    const std::optional<Placement> placement = from_payload<Placement>(payload);
    if (!placement) return false;
    const shm::Link& link = node_.link_to(peer);
    const Handle handle = arrivals_.add(
        {*placement, peer, header.world, link.reader_number, find_reply_buffer(link, *placement)});
    if (peer >= senders_.size()) senders_.resize(peer + 1);
    senders_[peer] = {handle, true};
    header.bytes = placement->bytes;
    owner_.on_request(peer, header, {.bytes = placement->bytes, .key = handle});
    return true;
  }

  // The only step says how much of the peer's latest payload is in.
  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> /*payload*/) override {
    const Handle handle = peer < senders_.size() ? senders_[peer].latest_arrival : 0;
    Arrival* arrival = arrivals_.find(handle);
    if (arrival == nullptr) return false;
    arrival->filled = step.number;
    return copy_out(handle, *arrival);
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

  enum class Place : std::uint8_t { bounce_buffers, senders_reply_buffer, receivers_reply_buffer };

  // The payload of the request.
  struct Placement {
    std::uint32_t bytes : 24 = 0;
    Place place : 8 = Place::bounce_buffers;
    std::uint32_t ring_number = 0;  // Of a reply buffer.
    std::array<shm::BounceIndex, most_buffered_bytes / shm::bounce_bytes> buffers{};
  };
  static_assert(sizeof(Placement) <= sizeof(shm::Cell::payload) && most_buffered_bytes < 1 << 24);

  struct Arrival {
    Placement placement;
    PeerId peer = 0;
    WorldNumber world = 0;
    std::uint64_t reader_number = 0;
    std::shared_ptr<shm::ReplyBuffer> reply_buffer;
    std::size_t filled = 0;
    std::size_t copied = 0;
    Incoming* incoming = nullptr;
  };

  struct Sender {
    Handle latest_arrival = 0;
    bool is_unanswered = false;  // We have sent it no payload since.
  };

  bool start_in_reply_buffer(shm::Link& link, const Route& route, const Outgoing& outgoing) {
    if (outgoing.payload.size() > shm::reply_buffer_bytes || route.peer >= senders_.size() ||
        !link.reader)
      return false;
    const bool is_reply = std::exchange(senders_[route.peer].is_unanswered, false);
    shm::ReplyBuffer* buffer = link.reader->reply_buffer().get();
    Place place = Place::receivers_reply_buffer;
    if (buffer->held_for != route.own_world) {
      if (is_reply) link.writer->open_reply_buffer(route.own_world);
      buffer = link.writer->reply_buffer().get();
      place = Place::senders_reply_buffer;
      if (buffer == nullptr || buffer->held_for != route.own_world) return false;
    }
    buffer->held_for.reset();
    send(*link.writer, route, outgoing, {.place = place, .ring_number = buffer->ring_number},
         [&](std::size_t offset, const Buffer& part) {
           shm::CopyStrategy::fill_by(shm::CopyStrategy::string_move, buffer->data() + offset,
                                      part);
         });
    return true;
  }

  bool start_in_bounce_buffers(shm::RingWriter& writer, const Route& route,
                               const Outgoing& outgoing) {
    const std::size_t bytes = outgoing.payload.size();
    const std::size_t count = (bytes + shm::bounce_bytes - 1) / shm::bounce_bytes;
    if (!writer.may_take(count, kept_for_two_copy)) {
      node_.reclaim_bounce_buffers();
      if (!writer.may_take(count, kept_for_two_copy)) return false;
    }
    Placement placement;
    for (std::size_t index = 0; index < count; ++index)
      placement.buffers[index] = writer.take_bounce_buffer();
    send(writer, route, outgoing, placement, [&](std::size_t offset, const Buffer& part) {
      const shm::BounceIndex index = placement.buffers[offset / shm::bounce_bytes];
      writer.fill_bounce_buffer(index * shm::bounce_bytes + offset % shm::bounce_bytes, part);
    });
    return true;
  }

  // The request goes first, so that the receiver matches it while the first fragment is copied.
  void send(shm::RingWriter& writer, const Route& route, const Outgoing& outgoing,
            Placement placement, const auto& fill) const {
    const Buffer& payload = outgoing.payload;
    placement.bytes = payload.size() & 0xffffff;
    Header header = outgoing.header;
    header.bytes = sizeof placement;
    writer.write(header, as_payload(placement));
    const std::size_t fragment = writer.fragment_bytes(payload.size());
    for (std::size_t filled = 0; filled < payload.size();) {
      const Buffer part = payload.clipped_slice(filled, fragment);
      fill(filled, part);
      filled += part.size();
      writer.write(Step{.number = filled}.header(id, route));
    }
  }

  // Null if it names none, or one whose ring we have closed.
  static std::shared_ptr<shm::ReplyBuffer> find_reply_buffer(const shm::Link& link,
                                                             const Placement& placement) {
    if (placement.place == Place::senders_reply_buffer) return link.reader->reply_buffer();
    if (placement.place != Place::receivers_reply_buffer || !link.writer) return nullptr;
    const std::shared_ptr<shm::ReplyBuffer>& own = link.writer->reply_buffer();
    return own && own->ring_number == placement.ring_number ? own : nullptr;
  }

  // Null unless the payload is in bounce buffers, and the sender has not taken those back.
  shm::RingReader* reader_of(const Arrival& arrival) const {
    shm::Link& link = node_.link_to(arrival.peer);
    return arrival.placement.place == Place::bounce_buffers && link.reader &&
                   link.reader_number == arrival.reader_number
               ? &*link.reader
               : nullptr;
  }

  // Returns whether that has ended a receive.
  bool copy_out(Handle handle, Arrival& arrival) {
    if (arrival.incoming == nullptr) return false;
    const Destination& destination = arrival.incoming->destination;
    const auto copy_up_to = [&](std::size_t end, const std::byte* from) {
      if (const std::size_t wanted = std::min(end, destination.buffer.size());
          wanted > arrival.copied)
        destination.write(arrival.copied, {from, wanted - arrival.copied});
      arrival.copied = end;
    };
    if (arrival.reply_buffer) {
      copy_up_to(arrival.filled, arrival.reply_buffer->data() + arrival.copied);
    } else if (shm::RingReader* reader = reader_of(arrival)) {
      while (arrival.copied < arrival.filled) {
        const std::size_t number = arrival.copied / shm::bounce_bytes;
        const shm::BounceIndex index = arrival.placement.buffers[number];
        const std::size_t end = std::min(arrival.filled, (number + 1) * shm::bounce_bytes);
        copy_up_to(end, reader->at(index) + arrival.copied % shm::bounce_bytes);
        if (end % shm::bounce_bytes == 0 || end == arrival.placement.bytes)
          reader->give_back(index);
      }
    }
    if (arrival.copied < arrival.placement.bytes) return false;
    if (arrival.reply_buffer) arrival.reply_buffer->held_for = arrival.world;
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
  std::vector<Sender> senders_;  // By peer.
};

}  // namespace

std::unique_ptr<Protocol> make_buffered_eager(Owner& owner, Sends& sends, shm::ShmTransport& node) {
  return std::make_unique<BufferedEager>(owner, sends, node);
}

}  // namespace troupe::rendezvous
