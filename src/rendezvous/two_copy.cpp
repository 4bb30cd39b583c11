// Two copies, within a node: once the receiver asks, the sender copies the payload into its bounce
// buffers in fragments, and the receiver empties one while the sender fills the next.
//
// The sender also makes an offer (offer.h). While no fragments come, as when the sender computes,
// the receiver reads the payload itself. It still takes any fragment that comes after all, since
// the send ends with the last of those, and the offer with it.
#include <deque>
#include <list>

#include "rendezvous/offer.h"
#include "rendezvous/protocols.h"
#include "rendezvous/timings.h"

namespace troupe::rendezvous {
namespace {

class TwoCopy final : public Protocol, shm::ShmTransport::LinkUser {
 public:
  TwoCopy(Owner& owner, Sends& sends, shm::ShmTransport& node, Timings& timings)
      : Protocol(ProtocolId::two_copy, owner, sends), node_(node), timings_(timings) {
    node.add_link_user(*this);
  }

  bool start(const Route& route, Outgoing& outgoing) override {
    const Handle handle = sends_.add({route, &outgoing});
    std::shared_ptr<Offer>& offer = sends_.find(handle)->offer;
    if (outgoing.payload.device_memory() == nullptr)
      offer = std::make_shared<Offer>(outgoing.payload, node_.peers().own_card(), handle);
    post_request(route, outgoing, {outgoing.payload.size(), handle, offer ? offer->address() : 0});
    return true;
  }

  bool get(const Route& route, Incoming& incoming) override {
    const Handle receive = receives_.add({route, &incoming});
    post_step(route, {ask, incoming.request.send, incoming.destination.buffer.size()},
              as_payload(receive));
    Partner& sender = partner(route.peer);
    if (sender.readable.empty()) sender.silence = {};
    sender.readable.push_back(receive);
    if (!std::exchange(sender.is_awaited, true)) awaited_.push_back(route.peer);
    return true;
  }

  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    if (step.kind == fragment) return on_fragment(peer, step, payload);
    std::list<ActiveSend>& active_sends = partner(peer).active_sends;
    if (step.kind == ask) {
      if (find_send(peer, step.handle) == nullptr) return false;
      Send send = sends_.take(step.handle);
      send.outgoing->payload = send.outgoing->payload.slice(0, step.number);
      active_sends.push_back({std::move(send), step.handle, from_payload<Handle>(payload).value()});
      node_.add_to_backlog(node_.link_to(peer));
      return false;  // The receiver may have gone on to read it all.
    }
    const auto active = std::ranges::find(active_sends, step.handle, &ActiveSend::handle);
    if (active == active_sends.end()) return false;
    active->moved = std::max<std::size_t>(active->moved, step.number);
    end_if_moved(active_sends, active);
    return false;
  }

  bool advance(shm::Link& link) override {
    if (!has_work(link.peer)) return false;
    Partner& peer = partners_[link.peer];
    const bool has_written = !peer.active_sends.empty() && write_fragment(link, peer.active_sends);
    return (peer.silence.is_too_long && read_part(link, peer)) || has_written;
  }

  bool has_work(PeerId peer) const override {
    return peer < partners_.size() &&
           (!partners_[peer].active_sends.empty() || partners_[peer].silence.is_too_long);
  }

  bool poll_rarely(Time now) override {
    bool has_new_work = false;
    std::erase_if(awaited_, [&](PeerId peer) {
      Partner& sender = partners_[peer];
      sender.is_awaited = oldest_readable(sender) != nullptr;
      if (sender.is_awaited && sender.silence.becomes_too_long(now)) {
        node_.add_to_backlog(node_.link_to(peer));
        has_new_work = true;
      }
      return !sender.is_awaited;
    });
    return has_new_work;
  }

  bool has_time_limit() const override {
    return std::ranges::any_of(awaited_, [&](PeerId peer) {
      return !partners_[peer].readable.empty() && !partners_[peer].silence.is_too_long;
    });
  }

  void withdraw(const Route& route) override {
    for (const Handle handle :
         receives_.handles_where([&](const Receive& each) { return each.route == route; }))
      owner_.on_receive_ended(*receives_.take(handle).incoming);
    if (route.peer >= partners_.size()) return;
    partners_[route.peer].active_sends.remove_if([&](const ActiveSend& active) {
      if (active.send.route == route) owner_.on_send_ended(*active.send.outgoing);
      return active.send.route == route;
    });
  }

 private:
  enum StepKind : std::uint8_t {
    ask,       // For `number` bytes. The payload is the receiver's handle.
    fragment,  // From the offset `number`.
    have,      // The receiver has the first `number` bytes.
  };

  struct Receive {
    Route route;
    Incoming* incoming = nullptr;
    std::size_t moved = 0;
    Time first_fragment;
    std::unique_ptr<OfferReader> reader;
    bool is_ahead_of_sender = false;  // And has not said so.
  };

  struct ActiveSend {
    Send send;
    Handle handle = 0;
    Handle receive = 0;
    std::size_t moved = 0;
  };

  // How long a sender has written no fragment. It is counted in rare polls, which are further apart
  // where ranks share CPUs and so answer late, and in time for a receiver that sleeps.
  struct Silence {
    bool becomes_too_long(Time now) {
      constexpr unsigned most_polls = 4;
      constexpr std::chrono::milliseconds longest{5};
      if (poll_count++ == 0) since = now;
      return (poll_count > most_polls || now - since > longest) &&
             !std::exchange(is_too_long, true);
    }

    unsigned poll_count = 0;
    Time since;
    bool is_too_long = false;
  };

  // The lists are in the order of asking.
  struct Partner {
    std::list<ActiveSend> active_sends;
    std::list<Handle> readable;  // Receives that we may yet read for ourselves. Some have ended.
    Silence silence;
    bool is_awaited = false;
  };

  Partner& partner(PeerId peer) {
    if (peer >= partners_.size()) partners_.resize(peer + 1);
    return partners_[peer];
  }

  Receive* oldest_readable(Partner& sender) {
    for (; !sender.readable.empty(); sender.readable.pop_front()) {
      if (Receive* receive = receives_.find(sender.readable.front())) return receive;
    }
    sender.silence = {};
    return nullptr;
  }

  // One a turn. Even an empty payload takes one, which tells the receiver that it is done.
  bool write_fragment(shm::Link& link, std::list<ActiveSend>& active_sends) {
    ActiveSend& active = active_sends.front();
    const Header header =
        Step{fragment, active.receive, active.moved}.header(id, active.send.route);
    if (!link.writer->write_fragment(header, *active.send.outgoing, active.moved)) return false;
    end_if_moved(active_sends, active_sends.begin());
    return true;
  }

  void end_if_moved(std::list<ActiveSend>& active_sends, std::list<ActiveSend>::iterator active) {
    Outgoing& outgoing = *active->send.outgoing;
    if (active->moved < outgoing.payload.size()) return;
    active_sends.erase(active);
    owner_.on_send_ended(outgoing);
  }

  bool on_fragment(PeerId peer, const Step& step, std::span<const std::byte> payload) {
    Receive* receive = receives_.find(step.handle);
    if (receive == nullptr) return false;
    partners_[peer].silence = {};
    const Destination& destination = receive->incoming->destination;
    const std::size_t bytes = destination.buffer.size();
    if (receive->moved == 0 && bytes > most_buffered_bytes)
      receive->first_fragment = Timings::now();
    if (const std::size_t end = step.number + payload.size(); end > receive->moved) {
      destination.write(receive->moved, payload.last(end - receive->moved));
      receive->moved = end;
    } else if (std::exchange(receive->is_ahead_of_sender, false)) {
      post_step(receive->route, {have, receive->incoming->request.send, receive->moved});
    }
    // Our own fragments must go out too, or the peer would sit idle.
    if (receive->moved < bytes) return has_work(peer);
    if (bytes > most_buffered_bytes && !receive->reader)
      timings_.note(peer, id, bytes, receive->first_fragment);
    owner_.on_receive_ended(*receives_.take(step.handle).incoming);
    return true;
  }

  bool read_part(shm::Link& link, Partner& sender) {
    Receive* receive = oldest_readable(sender);
    if (receive == nullptr) return false;
    Incoming& incoming = *receive->incoming;
    const std::size_t rest = incoming.destination.buffer.size() - receive->moved;
    const std::size_t bytes = std::min(rest, OfferReader::most_bytes_a_turn);
    if (bytes == rest && !link.has_room_for_step()) return false;
    if (!receive->reader) receive->reader = OfferReader::open(node_, link.peer, incoming.request);
    if (!receive->reader ||
        !receive->reader->move(link, receive->moved, bytes, incoming.destination)) {
      sender.readable.pop_front();
      return true;
    }
    receive->moved += bytes;
    receive->is_ahead_of_sender = true;
    if (bytes < rest) return true;
    post_step(receive->route, {have, incoming.request.send, receive->moved});
    receives_.take(sender.readable.front());
    owner_.on_receive_ended(incoming);
    return true;
  }

  shm::ShmTransport& node_;
  Timings& timings_;
  HandleMap<Receive> receives_;
  std::deque<Partner> partners_;  // By peer.
  std::vector<PeerId> awaited_;
};

}  // namespace

std::unique_ptr<Protocol> make_two_copy(Owner& owner, Sends& sends, shm::ShmTransport& node,
                                        Timings& timings) {
  return std::make_unique<TwoCopy>(owner, sends, node, timings);
}

}  // namespace troupe::rendezvous
