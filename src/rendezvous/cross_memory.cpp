// Cross-memory attach, within a node: the receiver has the kernel copy the payload straight from
// the sender's private memory. The sender starts it as two copies, whose request has an offer
// (offer.h).
//
// It is one copy and not two, but on one core, and the kernel must pin each page. So it tends to
// win on huge pages and when both ranks send at once, and is used where it has measured quicker.
#include <deque>
#include <list>

#include "rendezvous/offer.h"
#include "rendezvous/protocols.h"
#include "rendezvous/timings.h"

namespace troupe::rendezvous {
namespace {

class CrossMemory final : public Protocol, shm::ShmTransport::LinkUser {
 public:
  CrossMemory(Owner& owner, Sends& sends, shm::ShmTransport& node, Timings& timings,
              Protocol& two_copy)
      : Protocol(ProtocolId::cross_memory, owner, sends),
        node_(node),
        timings_(timings),
        two_copy_(two_copy) {
    node.add_link_user(*this);
  }

  bool get(const Route& route, Incoming& incoming) override {
    shm::Link& link = node_.link_to(route.peer);
    // With no ring of ours yet, asking for two copies makes one.
    auto reader = link.writer ? OfferReader::open(node_, route.peer, incoming.request) : nullptr;
    if (!reader) return false;
    if (route.peer >= reads_.size()) reads_.resize(route.peer + 1);
    reads_[route.peer].push_back({route, &incoming, std::move(reader)});
    node_.add_to_backlog(link);
    return true;
  }

  // The only step says that the receiver has it all.
  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> /*payload*/) override {
    if (find_send(peer, step.handle) == nullptr) return false;
    Outgoing& outgoing = *sends_.take(step.handle).outgoing;
    owner_.on_send_ended(outgoing);
    return true;
  }

  bool advance(shm::Link& link) override {
    if (!has_work(link.peer)) return false;
    std::list<Read>& reads = reads_[link.peer];
    Read& read = reads.front();
    Incoming& incoming = *read.incoming;
    const std::size_t rest = incoming.destination.buffer.size() - read.moved;
    const std::size_t bytes = std::min(rest, OfferReader::most_bytes_a_turn);
    if (bytes == rest && !link.has_room_for_step()) return false;
    if (read.moved == 0) read.start = Timings::now();
    if (!read.reader->move(link, read.moved, bytes, incoming.destination)) {
      two_copy_.get(read.route, incoming);  // From the start, as the destination is a plain copy.
      reads.pop_front();
      return true;
    }
    read.moved += bytes;
    if (bytes < rest) return true;
    timings_.note(link.peer, id, read.moved, read.start);
    post_step(read.route, {.handle = incoming.request.send});
    reads.pop_front();
    owner_.on_receive_ended(incoming);
    return true;
  }

  bool has_work(PeerId peer) const override {
    return peer < reads_.size() && !reads_[peer].empty();
  }

  void withdraw(const Route& route) override {
    if (!has_work(route.peer)) return;
    reads_[route.peer].remove_if([&](const Read& read) {
      if (read.route == route) owner_.on_receive_ended(*read.incoming);
      return read.route == route;
    });
  }

 private:
  struct Read {
    Route route;
    Incoming* incoming;
    std::unique_ptr<OfferReader> reader;
    std::size_t moved = 0;
    Time start;
  };

  shm::ShmTransport& node_;
  Timings& timings_;
  Protocol& two_copy_;
  std::deque<std::list<Read>> reads_;  // By peer.
};

}  // namespace

std::unique_ptr<Protocol> make_cross_memory(Owner& owner, Sends& sends, shm::ShmTransport& node,
                                            Timings& timings, Protocol& two_copy) {
  return std::make_unique<CrossMemory>(owner, sends, node, timings, two_copy);
}

}  // namespace troupe::rendezvous
