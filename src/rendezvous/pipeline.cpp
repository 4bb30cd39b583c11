// Pipeline, between nodes: once the receiver asks, the sender sends the payload in pieces, each as
// an eager message, and packs the next while the last are on the wire. The receiver unpacks or
// reduces each piece straight out of the transport's buffer.
//
// Each peer has a few pieces in flight at most, so a payload of any size takes little memory.
#include <algorithm>
#include <deque>
#include <list>
#include <map>

#include "rendezvous/protocols.h"

namespace troupe::rendezvous {
namespace {

class Pipeline final : public Protocol {
 public:
  Pipeline(Owner& owner, Sends& sends) : Protocol(ProtocolId::pipeline, owner, sends) {}

  bool get(const Route& route, Incoming& incoming) override {
    const Handle receive = receives_.add({route, &incoming});
    post_step(route, {ask, incoming.request.send, incoming.destination.buffer.size()},
              as_payload(receive));
    return true;
  }

  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    if (step.kind == ask) {
      begin_send(peer, step, payload);
    } else if (Receive* receive = receives_.find(step.handle);
               receive != nullptr && receive->route.peer == peer &&
               take_piece(*receive, step.number, payload)) {
      owner_.on_receive_ended(*receives_.take(step.handle).incoming);
    }
    return false;
  }

  void on_sent(Outgoing& outgoing) override {
    const Piece piece = pieces_.take(static_cast<Piece&>(outgoing).handle);
    ActiveSend& active = *piece.active;
    const PeerId peer = active.send.route.peer;
    Lane& lane = lanes_.at(peer);
    --pieces_in_flight_;
    lane.is_in_flight[piece.number - lane.oldest_piece] = false;
    for (; !lane.is_in_flight.empty() && !lane.is_in_flight.front(); ++lane.oldest_piece)
      lane.is_in_flight.pop_front();
    if (--active.pieces_in_flight == 0 && active.has_sent_all) end(lane, piece.active);
    send_pieces(peer);
  }

  // The transport ends the pieces that are in flight, and so their sends.
  void withdraw(const Route& route) override {
    for (const Handle handle :
         receives_.handles_where([&](const Receive& each) { return each.route == route; }))
      owner_.on_receive_ended(*receives_.take(handle).incoming);
    const auto found = lanes_.find(route.peer);
    if (found == lanes_.end()) return;
    Lane& lane = found->second;
    for (auto next = lane.unsent.begin(); next != lane.unsent.end();) {
      const auto active = next++;
      if (active->send.route != route) continue;
      mark_all_sent(lane, active);
      if (active->pieces_in_flight == 0) end(lane, active);
    }
    send_pieces(route.peer);
  }

 private:
  // The largest that transports carry eagerly, and still in the cache when it has been packed.
  static constexpr std::size_t most_piece_bytes = 64 << 10;
  static constexpr std::size_t most_pieces_in_a_lane = 8;
  // Past this total, each peer may still have one.
  static constexpr int most_pieces_in_flight = 128;

  enum StepKind : std::uint8_t {
    ask,    // For `number` bytes. The payload is the receiver's handle.
    piece,  // At the offset `number`.
  };

  struct Receive {
    Route route;
    Incoming* incoming = nullptr;
    std::size_t moved = 0;
    std::map<std::size_t, std::vector<std::byte>> early_pieces;  // By offset.
  };

  struct ActiveSend {
    Send send;
    Handle receive = 0;
    Buffer payload;
    std::size_t moved = 0;
    int pieces_in_flight = 0;
    bool has_sent_all = false;
  };
  using ActiveSends = std::list<ActiveSend>;

  struct Piece : Outgoing {
    ActiveSends::iterator active;
    Handle handle = 0;
    std::uint64_t number = 0;  // In its lane.
  };

  // What goes to one peer, in the order in which it has asked.
  struct Lane {
    ActiveSends unsent;
    ActiveSends sent;  // Their last pieces are still in flight.
    // From the oldest piece that is in flight. Later ones may overtake it, and must not go on doing
    // so, or a receiver that needs them in order would have to keep them all.
    std::deque<bool> is_in_flight;
    std::uint64_t oldest_piece = 0;
    bool is_sending = false;
  };

  void begin_send(PeerId peer, const Step& step, std::span<const std::byte> payload) {
    const Send* found = find_send(peer, step.handle);
    const std::optional<Handle> receive = from_payload<Handle>(payload);
    if (found == nullptr || !receive || step.number > found->outgoing->payload.size()) return;
    const Send send = sends_.take(step.handle);
    lanes_[peer].unsent.push_back({send, *receive, send.outgoing->payload.slice(0, step.number)});
    send_pieces(peer);
  }

  // Even an empty payload takes a piece, which tells the receiver that it is done.
  void send_pieces(PeerId peer) {
    Lane& lane = lanes_.at(peer);
    if (std::exchange(lane.is_sending, true)) return;  // A piece may be sent at once.
    while (!lane.unsent.empty() && has_room(lane)) {
      const auto active = lane.unsent.begin();
      const Route route = active->send.route;
      const std::size_t most = std::min(most_piece_bytes, route.transport->eager_limit());
      const Buffer part = active->payload.clipped_slice(active->moved, most);
      const Handle handle = pieces_.add(
          {{Step{piece, active->receive, active->moved}.header(id, route, part.size()), part},
           active});
      Piece& next = *pieces_.find(handle);
      next.handle = handle;
      // The transport copies a piece that must be stoppable, or is not contiguous host memory.
      next.must_be_stoppable = active->send.outgoing->must_be_stoppable;
      next.number = lane.oldest_piece + lane.is_in_flight.size();
      lane.is_in_flight.push_back(true);
      ++pieces_in_flight_;
      ++active->pieces_in_flight;
      active->moved += part.size();
      if (active->moved == active->payload.size()) mark_all_sent(lane, active);
      route.transport->send(route, next);
    }
    lane.is_sending = false;
    if (lane.unsent.empty() && lane.sent.empty()) lanes_.erase(peer);
  }

  bool has_room(const Lane& lane) const {
    return lane.is_in_flight.size() <
           (pieces_in_flight_ < most_pieces_in_flight ? most_pieces_in_a_lane : 1);
  }

  static void mark_all_sent(Lane& lane, ActiveSends::iterator active) {
    active->has_sent_all = true;
    lane.sent.splice(lane.sent.end(), lane.unsent, active);
  }

  void end(Lane& lane, ActiveSends::iterator active) {
    Outgoing& outgoing = *active->send.outgoing;
    lane.sent.erase(active);
    owner_.on_send_ended(outgoing);
  }

  // Device memory must be written in order. Returns whether the payload is complete.
  static bool take_piece(Receive& receive, std::size_t offset, std::span<const std::byte> bytes) {
    const Destination& destination = receive.incoming->destination;
    const std::size_t wanted = destination.buffer.size();
    if (offset > wanted || bytes.size() > wanted - offset) return false;
    if (offset != receive.moved && destination.buffer.device_memory() != nullptr) {
      receive.early_pieces.try_emplace(offset, bytes.begin(), bytes.end());
      return false;
    }
    destination.write(offset, bytes);
    receive.moved += bytes.size();
    while (const auto early = receive.early_pieces.extract(receive.moved)) {
      destination.write(receive.moved, early.mapped());
      receive.moved += early.mapped().size();
    }
    return receive.moved == wanted;
  }

  HandleMap<Receive> receives_;
  HandleMap<Piece> pieces_;
  std::map<PeerId, Lane> lanes_;
  int pieces_in_flight_ = 0;
};

}  // namespace

std::unique_ptr<Protocol> make_pipeline(Owner& owner, Sends& sends) {
  return std::make_unique<Pipeline>(owner, sends);
}

}  // namespace troupe::rendezvous
