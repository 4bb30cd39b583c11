// Zero copy, between nodes: the sender exposes its buffer to the network, and the receiver gets the
// payload straight into its own, by RDMA where there is that.
//
// A sender exposes a payload of middling size unasked, in place of a request. If the receiver's
// buffer then turns out not to suit, the payload lands in a staging buffer first. A larger one is
// exposed only once the receiver has asked for it, so that staging is never large.
#include <algorithm>
#include <list>
#include <map>

#include "rendezvous/protocols.h"

namespace troupe::rendezvous {
namespace {

class ZeroCopy final : public Protocol, NetworkTransport::GetListener {
 public:
  ZeroCopy(Owner& owner, Sends& sends, Pool& pool, NetworkTransport& network)
      : Protocol(ProtocolId::zero_copy, owner, sends), pool_(pool), network_(network) {
    network.get_listener = this;
  }

  bool start(const Route& route, Outgoing& outgoing) override {
    if (outgoing.payload.size() > most_bytes_to_expose_unasked)
      return Protocol::start(route, outgoing);
    network_.expose(route, outgoing);
    return true;
  }

  bool on_request(PeerId peer, Header header, std::span<const std::byte> payload) override {
    const std::optional<Request> request = from_payload<Request>(payload);
    return request && !is_exposed(*request) && Protocol::on_request(peer, header, payload);
  }

  void on_exposed(PeerId peer, const Header& header, NetworkTransport::Key key) override {
    if (proposal_in(header) != id) return network_.decline(key);
    if (header.is_request() && header.bytes <= most_bytes_to_expose_unasked)
      return owner_.on_request(peer, header, {.bytes = header.bytes, .key = key});
    const Step step = Step::from(header);
    Receive* receive = header.kind == Header::Kind::step ? receives_.find(step.handle) : nullptr;
    if (receive == nullptr || receive->state != State::asked || receive->route.peer != peer ||
        receive->into.size() != header.bytes)
      return network_.decline(key);
    receive->key = key;
    begin(*receive);
  }

  bool get(const Route& route, Incoming& incoming) override {
    const Request& request = incoming.request;
    const Destination& destination = incoming.destination;
    const Handle handle =
        receives_.add({{request.key, destination.buffer.bytes()}, route, &incoming});
    Receive& receive = *receives_.find(handle);
    receive.handle = handle;
    if (!is_exposed(request)) {
      post_step(route, {0, request.send, receive.into.size()}, as_payload(handle));
    } else if (destination.accepts_direct_copy() && receive.into.size() == request.bytes &&
               !incoming.must_be_stoppable) {
      begin(receive);
    } else {
      receive.state = State::needs_staging;
      unstaged_.push_back(handle);
      stage_waiting();
    }
    return true;
  }

  void discard(PeerId /*peer*/, const Request& request) override {
    if (is_exposed(request)) network_.decline(request.key);
  }

  // The only step asks for `number` bytes. Its payload is the receiver's handle.
  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    const Send* found = find_send(peer, step.handle);
    const std::optional<Handle> receive = from_payload<Handle>(payload);
    if (found == nullptr || !receive || step.number == 0 ||
        step.number > found->outgoing->payload.size() ||
        !found->outgoing->payload.is_host_contiguous())
      return false;
    const Send send = sends_.take(step.handle);
    auto* answer = new Answer{{Step{0, *receive}.header(id, send.route, step.number),
                               send.outgoing->payload.slice(0, step.number)},
                              send.outgoing};
    answers_.emplace(answer, answer);
    network_.expose(send.route, *answer);
    return false;
  }

  void on_sent(Outgoing& outgoing) override {
    const auto answer = answers_.extract(&outgoing);
    owner_.on_send_ended(answer ? *answer.mapped()->send : outgoing);
  }

  void on_got(NetworkTransport::Get& get) override {
    const Receive receive = receives_.take(static_cast<Receive&>(get).handle);
    const std::span<const std::byte> staged = receive.staging.bytes();
    if (receive.incoming != nullptr) {
      const Destination& destination = receive.incoming->destination;
      if (!staged.empty()) destination.write(0, staged.first(destination.buffer.size()));
      owner_.on_receive_ended(*receive.incoming);
    }
    if (staged.empty()) return;
    staged_bytes_ -= staged.size();
    if (--staged_counts_[receive.route.peer] == 0) staged_counts_.erase(receive.route.peer);
    stage_waiting();
  }

  // The transport ends those that it has begun.
  void withdraw(const Route& route) override {
    for (const Handle handle :
         receives_.handles_where([&](const Receive& each) { return each.route == route; })) {
      Receive& receive = *receives_.find(handle);
      if (receive.state == State::needs_staging) network_.decline(receive.key);
      if (receive.state != State::begun) {
        owner_.on_receive_ended(*receives_.take(handle).incoming);
      } else if (!receive.staging.bytes().empty() && receive.incoming != nullptr) {
        owner_.on_receive_ended(*std::exchange(receive.incoming, nullptr));
      }
    }
    unstaged_.remove_if([&](Handle handle) { return receives_.find(handle) == nullptr; });
  }

 private:
  // Past this total, each peer may still have one staging buffer. Otherwise a sender that is
  // outside MPI could hold up the others.
  static constexpr std::size_t most_staged_bytes = 4 * most_bytes_to_expose_unasked;

  enum class State : std::uint8_t { asked, needs_staging, begun };

  struct Receive : NetworkTransport::Get {
    Route route;
    Incoming* incoming = nullptr;  // Null once it has been withdrawn.
    Handle handle = 0;
    State state = State::asked;
    Scratch staging;
  };

  // Exposes the payload of a send whose receiver has asked for it.
  struct Answer : Outgoing {
    Outgoing* send;
  };

  static bool is_exposed(const Request& request) {
    return request.bytes <= most_bytes_to_expose_unasked;
  }

  void begin(Receive& receive) {
    receive.state = State::begun;
    network_.get(receive.route, receive);
  }

  void stage_waiting() {
    if (std::exchange(is_staging_, true)) return;  // A get may end at once, and so come back here.
    for (auto next = unstaged_.begin(); next != unstaged_.end();) {
      Receive& receive = *receives_.find(*next);
      const std::size_t bytes = receive.incoming->request.bytes;
      if (staged_bytes_ + bytes > most_staged_bytes &&
          staged_counts_.contains(receive.route.peer)) {
        ++next;
        continue;
      }
      next = unstaged_.erase(next);
      staged_bytes_ += bytes;
      ++staged_counts_[receive.route.peer];
      receive.staging = Scratch(pool_, bytes);
      receive.into = receive.staging.bytes();
      begin(receive);
    }
    is_staging_ = false;
  }

  Pool& pool_;
  NetworkTransport& network_;
  HandleMap<Receive> receives_;
  std::map<const Outgoing*, std::unique_ptr<Answer>> answers_;
  std::list<Handle> unstaged_;  // The receives that wait for a staging buffer.
  std::size_t staged_bytes_ = 0;
  std::map<PeerId, int> staged_counts_;
  bool is_staging_ = false;
};

}  // namespace

std::unique_ptr<Protocol> make_zero_copy(Owner& owner, Sends& sends, Pool& pool,
                                         NetworkTransport& network) {
  return std::make_unique<ZeroCopy>(owner, sends, pool, network);
}

}  // namespace troupe::rendezvous
