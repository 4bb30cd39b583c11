// Streaming, between nodes over TCP: the sender writes its payload to the socket straight from its
// buffer, and the receiver reads it straight into its own.
//
// The sender does not wait to be asked. It writes a *lead*, which is all of a payload of middling
// size, right behind the request. So there is no round trip, and the receiver can finish while the
// sender computes. Once the request is matched, the receiver's *answer* says which bytes it still
// needs, and the send ends when those have been written.
//
// A lead that comes before its receive is posted waits in a staging buffer. If there is no room for
// that it is dropped, and the answer asks for it again. The sender then sends no more leads until
// it hears that the receiver has caught up.
#include <algorithm>
#include <deque>
#include <map>

#include "rendezvous/protocols.h"

namespace troupe::rendezvous {
namespace {

class Streaming final : public Protocol, StreamTransport::BulkListener {
 public:
  Streaming(Owner& owner, Sends& sends, Pool& pool, StreamTransport& transport,
            std::size_t most_staged_bytes)
      : Protocol(ProtocolId::streaming, owner, sends),
        pool_(pool),
        transport_(transport),
        staging_left_(most_staged_bytes) {
    transport.bulk_listener = this;
  }

  // A request's key is the size of its lead.
  bool start(const Route& route, Outgoing& outgoing) override {
    const std::size_t bytes = outgoing.payload.size();
    Outflow& outflow = outflows_[route.peer];
    const std::size_t room = outflow.is_receiver_behind ? 0 : most_lead_bytes - outflow.lead_bytes;
    const std::size_t lead = bytes <= room              ? bytes
                             : short_lead_bytes <= room ? short_lead_bytes
                                                        : 0;
    outflow.lead_bytes += lead;
    const Handle handle = active_.add({{}, route, &outgoing, lead});
    ActiveSend& send = *active_.find(handle);
    send.handle = handle;

    const Request request{bytes, handle, lead};
    if (lead == 0) {
      post_request(route, outgoing, request);
    } else {
      Header header = outgoing.header;
      header.bytes = sizeof request;
      transport_.post_before_bulk(route, header, as_payload(request));
      send_piece(send, 0, lead);
    }
    return true;
  }

  bool on_request(PeerId peer, Header header, std::span<const std::byte> payload) override {
    const std::optional<Request> request = from_payload<Request>(payload);
    if (!request || request->key > std::min<std::uint64_t>(request->bytes, most_lead_bytes))
      return false;
    const ReceiveKey key{peer, request->send};
    if (!receives_.try_emplace(key, Receive{header.world, request->key}).second) return false;
    Protocol::on_request(peer, header, payload);
    if (const auto found = receives_.find(key); found != receives_.end())
      found->second.has_waited = true;
    return true;
  }

  bool get(const Route& route, Incoming& incoming) override {
    const auto found = receives_.find({route.peer, incoming.request.send});
    if (found == receives_.end() || found->second.incoming != nullptr) return false;
    Receive& receive = found->second;
    receive.incoming = &incoming;
    staging_left_ += receive.buffer.bytes().size();
    const Answer answer{receive.lead, receive.wanted()};
    const bool can_take_leads = !receive.has_waited || staging_left_ >= most_lead_bytes;
    post_step(route, {can_take_leads ? caught_up : behind, incoming.request.send},
              as_payload(answer));
    if (incoming.destination.accepts_direct_copy()) {
      empty_buffer(receive);
      receive.buffer = {};
    }
    advance(found);
    return true;
  }

  void discard(PeerId peer, const Request& request) override {
    const auto found = receives_.find({peer, request.send});
    if (found != receives_.end() && found->second.incoming == nullptr) end(found);
  }

  // The only step that is not bulk is the answer.
  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    ActiveSend* send = active_.find(step.handle);
    const std::optional<Answer> answer = from_payload<Answer>(payload);
    if (send == nullptr || send->route.peer != peer || send->rest || !answer ||
        answer->end > send->outgoing->payload.size())
      return false;
    Outflow& outflow = outflows_.at(peer);
    outflow.lead_bytes -= send->lead;
    outflow.is_receiver_behind =
        step.kind == behind && (outflow.is_receiver_behind || answer->begin < send->lead);
    send->rest = answer;
    if (!send->has_sent_all()) {
      outflow.answered.push_back(step.handle);
      send_next_piece(outflow);
    } else if (!send->is_in_flight) {
      end(*send);
    }
    return false;
  }

  void on_sent(Outgoing& outgoing) override {
    auto& send = static_cast<ActiveSend&>(outgoing);
    const PeerId peer = send.route.peer;
    send.is_in_flight = false;
    if (send.has_sent_all()) end(send);
    if (const auto outflow = outflows_.find(peer); outflow != outflows_.end())
      send_next_piece(outflow->second);
  }

  // The transport ends the pieces that are in flight, and so their sends.
  void withdraw(const Route& route) override {
    for (auto next = receives_.lower_bound({route.peer, 0});
         next != receives_.end() && next->first.first == route.peer;) {
      const auto receive = next++;
      if (receive->second.world == route.own_world) end(receive);
    }
    const auto outflow = outflows_.find(route.peer);
    if (outflow == outflows_.end()) return;
    for (const Handle handle :
         active_.handles_where([&](const ActiveSend& each) { return each.route == route; })) {
      ActiveSend& send = *active_.find(handle);
      if (!send.rest) outflow->second.lead_bytes -= send.lead;
      send.rest = Answer();
      if (!send.is_in_flight) end(send);
    }
    send_next_piece(outflow->second);
  }

 private:
  // Of the unanswered leads to one peer. It is as much as Linux lets a socket buffer by default.
  static constexpr std::size_t most_lead_bytes = 4 << 20;
  // For a larger payload. It keeps the network busy until the answer comes.
  static constexpr std::size_t short_lead_bytes = 512 << 10;
  // Small messages get their turn between pieces.
  static constexpr std::size_t most_piece_bytes = 2 << 20;
  // A payload that is unpacked or reduced goes through a buffer that stays in the cache.
  static constexpr std::size_t bounce_bytes = 256 << 10;

  enum StepKind : std::uint8_t {
    piece,      // At the offset `number`.
    caught_up,  // An answer, if the receive was posted in time or there is room to stage a lead.
    behind,     // Any other answer.
  };

  // The range of bytes that the receiver still needs, which may be empty.
  struct Answer {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  // It is its own piece, as it has only one in flight.
  struct ActiveSend : Outgoing {
    bool has_sent_all() const { return rest && rest->begin >= rest->end; }

    Route route;
    Outgoing* outgoing = nullptr;
    std::size_t lead = 0;
    Handle handle = 0;
    std::optional<Answer> rest;  // What is left to send of the answer.
    bool is_in_flight = false;
  };

  // What goes to one peer.
  struct Outflow {
    std::deque<Handle> answered;  // Only the first is sending.
    std::size_t lead_bytes = 0;
    bool is_receiver_behind = false;
  };

  struct Receive {
    std::size_t wanted() const { return incoming->destination.buffer.size(); }

    WorldNumber world = 0;
    std::size_t lead = 0;  // Zero if it has been dropped.
    bool has_waited = false;
    Incoming* incoming = nullptr;  // Once it is matched.
    std::size_t arrived = 0;
    // The bytes from `delivered` to `arrived` are in `buffer`, and the destination has the rest.
    std::size_t delivered = 0;
    Scratch buffer;
  };
  using ReceiveKey = std::pair<PeerId, Handle>;  // The sender's handle.
  using Receives = std::map<ReceiveKey, Receive>;

  void send_piece(ActiveSend& send, std::size_t offset, std::size_t bytes) {
    send.header = Step{piece, send.handle, offset}.header(id, send.route, bytes);
    send.payload = send.outgoing->payload.slice(offset, bytes);
    send.is_in_flight = true;
    transport_.send_bulk(send.route, send);
  }

  void send_next_piece(Outflow& outflow) {
    for (; !outflow.answered.empty(); outflow.answered.pop_front()) {
      ActiveSend* send = active_.find(outflow.answered.front());
      if (send == nullptr) continue;
      if (send->is_in_flight) return;
      Answer& rest = *send->rest;
      const std::size_t bytes = std::min<std::size_t>(rest.end - rest.begin, most_piece_bytes);
      return send_piece(*send, std::exchange(rest.begin, rest.begin + bytes), bytes);
    }
  }

  void end(ActiveSend& send) { owner_.on_send_ended(*active_.take(send.handle).outgoing); }

  std::span<std::byte> room_for(PeerId peer, const Header& header, std::size_t offset) override {
    const Step step = Step::from(header);
    const auto found = receives_.find({peer, step.handle});
    if (found == receives_.end() || found->second.arrived != step.number + offset) return {};
    Receive& receive = found->second;
    if (receive.buffer.bytes().empty()) {
      if (receive.incoming == nullptr) {
        stage(receive);
      } else if (receive.incoming->destination.accepts_direct_copy()) {
        return receive.incoming->destination.buffer.bytes().subspan(receive.arrived);
      } else {
        receive.buffer = Scratch(pool_, std::min(bounce_bytes, receive.wanted()));
      }
    }
    return receive.buffer.bytes().subspan(receive.arrived - receive.delivered);
  }

  void stage(Receive& receive) {
    if (receive.lead > staging_left_) receive.lead = 0;
    staging_left_ -= receive.lead;
    receive.buffer = Scratch(pool_, receive.lead);
  }

  void on_filled(PeerId peer, const Header& header, std::size_t count) override {
    const auto found = receives_.find({peer, Step::from(header).handle});
    Receive& receive = found->second;
    receive.arrived += count;
    if (receive.buffer.bytes().empty()) receive.delivered = receive.arrived;
    if (receive.incoming != nullptr) advance(found);
  }

  // A buffer is emptied only when it is full, since a kernel takes whole elements.
  void advance(Receives::iterator found) {
    Receive& receive = found->second;
    const bool has_all = receive.arrived >= receive.wanted();
    if (has_all || receive.arrived - receive.delivered == receive.buffer.bytes().size())
      empty_buffer(receive);
    if (has_all) end(found);
  }

  static void empty_buffer(Receive& receive) {
    const std::size_t end = std::min(receive.arrived, receive.wanted());
    if (end > receive.delivered) {
      receive.incoming->destination.write(receive.delivered,
                                          receive.buffer.bytes().first(end - receive.delivered));
    }
    receive.delivered = receive.arrived;
  }

  void end(Receives::iterator found) {
    Incoming* incoming = found->second.incoming;
    if (incoming == nullptr) staging_left_ += found->second.buffer.bytes().size();
    receives_.erase(found);
    if (incoming != nullptr) owner_.on_receive_ended(*incoming);
  }

  Pool& pool_;
  StreamTransport& transport_;
  HandleMap<ActiveSend> active_;
  std::map<PeerId, Outflow> outflows_;
  Receives receives_;
  std::size_t staging_left_;
};

}  // namespace

std::unique_ptr<Protocol> make_streaming(Owner& owner, Sends& sends, Pool& pool,
                                         StreamTransport& transport,
                                         std::size_t most_staged_bytes) {
  return std::make_unique<Streaming>(owner, sends, pool, transport, most_staged_bytes);
}

}  // namespace troupe::rendezvous
