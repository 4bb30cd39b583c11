// Single copy, within a node, for a payload in its sender's shared heap. The request says where it
// is, and the receiver *gets* it: copies or reduces it from there. If the destination is in a heap
// too, the receiver asks the sender to *put* the first half meanwhile, so that both cores work.
//
// A process that withdraws such a transfer *bars* the peer from its heap, by a count in its ring
// that takes effect at once, and then tells it which world that is for. The peer looks at the bar
// after it has got, and before it puts, having said that it is about to.
#include <algorithm>
#include <list>

#include "rendezvous/protocols.h"
#include "topology/caches.h"
#include "transport/shm/shm_transport.h"

namespace troupe::rendezvous {
namespace {

class SingleCopy final : public Protocol, shm::ShmTransport::LinkUser {
 public:
  SingleCopy(Owner& owner, Sends& sends, shm::ShmTransport& node)
      : Protocol(ProtocolId::single_copy, owner, sends), node_(node) {
    node.add_link_user(*this);
  }

  bool start(const Route& route, Outgoing& outgoing) override {
    const Handle send = sends_.add({route, &outgoing});
    work_with(route.peer).latest_send = send;
    post_request(route, outgoing,
                 {outgoing.payload.size(), send, node_.heap().offset_of(outgoing.payload.bytes())});
    return true;
  }

  bool get(const Route& route, Incoming& incoming) override {
    shm::Link& link = node_.link_to(route.peer);
    const Destination& destination = incoming.destination;
    const std::size_t bytes = destination.buffer.size();
    if (!link.heap || !link.heap->reach(incoming.request.key + bytes)) return false;
    Work& work = work_with(route.peer);
    // A peer that is getting from us has enough to do.
    const bool wants_help =
        sends_.find(work.latest_send) == nullptr && destination.accepts_direct_copy();
    const std::uint64_t target =
        wants_help ? node_.heap().offset_of(destination.buffer.bytes()) : shm::nowhere;
    const std::size_t share =
        target == shm::nowhere ? 0 : bytes / 2 / shm::line_bytes * shm::line_bytes;
    work.gets.push_back({route, &incoming, share, share});
    if (share > 0) post_step(route, {ask_to_put, incoming.request.send, share}, as_payload(target));
    node_.add_to_backlog(link);
    return true;
  }

  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    shm::Link& link = node_.link_to(peer);
    Work& work = work_with(peer);
    if (step.kind == barred) {
      link.barred_worlds.insert(static_cast<WorldNumber>(step.number));
      link.reader->note_bar_explained();
    } else if (step.kind == put_done) {
      const auto get = std::ranges::find(
          work.gets, step.handle, [](const Get& each) { return each.incoming->request.send; });
      // If the sender had no room to map our heap, we copy all of it.
      if (get != work.gets.end() && std::exchange(get->senders_share, 0) != step.number)
        get->moved = 0;
    } else if (find_send(peer, step.handle) == nullptr) {
      return false;
    } else if (step.kind == got) {
      owner_.on_send_ended(*sends_.take(step.handle).outgoing);
    } else {
      const auto target = from_payload<std::uint64_t>(payload).value();
      work.puts.push_back(
          {step.handle, target, link.heap->reach(target + step.number) ? step.number : 0});
      node_.add_to_backlog(link);
    }
    return true;
  }

  bool advance(shm::Link& link) override {
    if (!has_work(link.peer) || !link.reader) return false;
    Work& work = work_[link.peer];
    const bool has_put = !work.puts.empty() && advance_put(link, work.puts);
    return advance_gets(link, work.gets) || has_put;
  }

  bool has_work(PeerId peer) const override {
    return peer < work_.size() && !(work_[peer].gets.empty() && work_[peer].puts.empty());
  }

  void withdraw(const Route& route) override {
    if (route.distance != Route::Distance::node || route.peer >= work_.size()) return;
    Work& work = work_[route.peer];
    shm::Link& link = node_.link_to(route.peer);
    link.barred_worlds.erase(route.own_world);
    const auto is_in_route = [&](const auto& each) { return each.route == route; };
    if (std::ranges::none_of(work.gets, is_in_route) && sends_.handles_where(is_in_route).empty())
      return;
    // With no ring of ours, the peer has heard of none of them.
    if (link.writer) {
      node_.bar_from_heap(link);
      post_step(route, {.kind = barred, .number = route.their_world});
    }
    work.puts.remove_if([&](const Put& put) {
      const Send* send = sends_.find(put.send);
      return send == nullptr || is_in_route(*send);
    });
    work.gets.remove_if([&](const Get& get) {
      if (is_in_route(get)) owner_.on_receive_ended(*get.incoming);
      return is_in_route(get);
    });
  }

 private:
  // Other rings and other threads wait meanwhile.
  static constexpr std::size_t most_bytes_a_turn = 256 << 10;

  // All but the last name the sender's handle.
  enum StepKind : std::uint8_t {
    ask_to_put,  // The first `number` bytes. The payload is the offset in the receiver's heap.
    put_done,    // Of `number` bytes, which are all or none.
    got,
    barred,  // For the world with that `number`.
  };

  struct Get {
    Route route;
    Incoming* incoming;
    std::size_t moved;
    std::size_t senders_share;  // Zero once it has been put.
  };

  struct Put {
    Handle send;
    std::uint64_t target;
    std::size_t bytes;
    std::size_t moved = 0;
  };

  struct Work {
    std::list<Get> gets;
    std::list<Put> puts;
    Handle latest_send = 0;
  };

  Work& work_with(PeerId peer) {
    if (peer >= work_.size()) work_.resize(peer + 1);
    return work_[peer];
  }

  bool advance_put(shm::Link& link, std::list<Put>& puts) {
    Put& put = puts.front();
    const Send* send = sends_.find(put.send);
    if (send == nullptr || link.barred_worlds.contains(send->route.own_world)) {
      puts.pop_front();  // The news that the peer has left will end the send.
      return true;
    }
    const Buffer& payload = send->outgoing->payload;
    const std::size_t bytes = std::min(put.bytes - put.moved, most_bytes_a_turn);
    link.reader->set_putting(true);
    const bool is_barred = link.reader->is_barred();
    if (!is_barred && bytes > 0)
      (outgrows_the_cache(payload.size()) ? stream_bytes : copy_bytes)(
          link.heap->at(put.target + put.moved), payload.data() + put.moved, bytes);
    link.reader->set_putting(false);
    if (is_barred) return false;
    put.moved += bytes;
    if (put.moved < put.bytes) return true;
    post_step(send->route, {put_done, put.send, put.bytes});
    puts.pop_front();
    return true;
  }

  // A get whose sender is away must not hold up the next.
  bool advance_gets(shm::Link& link, std::list<Get>& gets) {
    for (auto get = gets.begin(); get != gets.end(); ++get) {
      Incoming& incoming = *get->incoming;
      const std::size_t wanted = incoming.destination.buffer.size();
      const std::size_t bytes = std::min(wanted - get->moved, most_bytes_a_turn);
      if (link.barred_worlds.contains(get->route.own_world)) continue;
      if (bytes > 0)
        incoming.destination.write(get->moved,
                                   {link.heap->at(incoming.request.key + get->moved), bytes});
      get->moved += bytes;
      std::atomic_thread_fence(std::memory_order_acquire);
      if (get->moved == wanted && get->senders_share == 0 && !link.reader->is_barred() &&
          link.unsent.empty() && link.writer->has_room_for(0)) {
        post_step(get->route, {got, incoming.request.send});
        gets.erase(get);
        owner_.on_receive_ended(incoming);
        return true;
      }
      if (bytes > 0) return true;
    }
    return false;
  }

  shm::ShmTransport& node_;
  std::deque<Work> work_;  // By peer.
};

}  // namespace

std::unique_ptr<Protocol> make_single_copy(Owner& owner, Sends& sends, shm::ShmTransport& node) {
  return std::make_unique<SingleCopy>(owner, sends, node);
}

}  // namespace troupe::rendezvous
