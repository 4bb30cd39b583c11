// Two copies, within a node: once the receiver asks, the sender copies the payload into its bounce
// buffers in fragments, and the receiver empties one while the sender fills the next.
#include <list>

#include "rendezvous/protocols.h"
#include "transport/shm/shm_transport.h"

namespace troupe::rendezvous {
namespace {

class TwoCopy final : public Protocol, shm::ShmTransport::LinkUser {
 public:
  TwoCopy(Owner& owner, Sends& sends, shm::ShmTransport& node)
      : Protocol(ProtocolId::two_copy, owner, sends), node_(node) {
    node.add_link_user(*this);
  }

  bool get(const Route& route, Incoming& incoming) override {
    const Handle receive = receives_.add({route, &incoming});
    post_step(route, {ask, incoming.request.send, incoming.destination.buffer.size()},
              as_payload(receive));
    return true;
  }

  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    if (step.kind == ask) {
      if (find_send(peer, step.handle) == nullptr) return false;
      const Send send = sends_.take(step.handle);
      send.outgoing->payload = send.outgoing->payload.slice(0, step.number);
      if (peer >= active_sends_.size()) active_sends_.resize(peer + 1);
      active_sends_[peer].push_back({send, from_payload<Handle>(payload).value()});
      node_.add_to_backlog(node_.link_to(peer));
      return true;
    }
    Receive* receive = receives_.find(step.handle);
    if (receive == nullptr) return false;
    const Destination& destination = receive->incoming->destination;
    destination.write(receive->moved, payload);
    receive->moved += payload.size();
    // Our own fragments must go out too, or the peer would sit idle.
    if (receive->moved < destination.buffer.size()) return has_work(peer);
    owner_.on_receive_ended(*receives_.take(step.handle).incoming);
    return true;
  }

  // One fragment a turn. Even an empty payload takes one, which tells the receiver that it is done.
  bool advance(shm::Link& link) override {
    if (!has_work(link.peer)) return false;
    ActiveSend& active = active_sends_[link.peer].front();
    Outgoing& outgoing = *active.send.outgoing;
    if (!link.writer->write_fragment(Step{fragment, active.receive}.header(id, active.send.route),
                                     outgoing, active.moved))
      return false;
    if (active.moved < outgoing.payload.size()) return true;
    active_sends_[link.peer].pop_front();
    owner_.on_send_ended(outgoing);
    return true;
  }

  bool has_work(PeerId peer) const override {
    return peer < active_sends_.size() && !active_sends_[peer].empty();
  }

  void withdraw(const Route& route) override {
    for (const Handle handle :
         receives_.handles_where([&](const Receive& each) { return each.route == route; }))
      owner_.on_receive_ended(*receives_.take(handle).incoming);
    if (!has_work(route.peer)) return;
    active_sends_[route.peer].remove_if([&](const ActiveSend& active) {
      if (active.send.route == route) owner_.on_send_ended(*active.send.outgoing);
      return active.send.route == route;
    });
  }

 private:
  enum StepKind : std::uint8_t {
    ask,  // For `number` bytes. The payload is the receiver's handle.
    fragment,
  };

  struct Receive {
    Route route;
    Incoming* incoming = nullptr;
    std::size_t moved = 0;
  };

  struct ActiveSend {
    Send send;
    Handle receive = 0;
    std::size_t moved = 0;
  };

  shm::ShmTransport& node_;
  HandleMap<Receive> receives_;
  std::vector<std::list<ActiveSend>> active_sends_;  // By peer, in the order in which it has asked.
};

}  // namespace

std::unique_ptr<Protocol> make_two_copy(Owner& owner, Sends& sends, shm::ShmTransport& node) {
  return std::make_unique<TwoCopy>(owner, sends, node);
}

}  // namespace troupe::rendezvous
