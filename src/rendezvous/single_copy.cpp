// Single copy, within a node, for a payload in its sender's shared heap. The request says where it
// is, and the receiver *gets* it: copies or reduces it from there. If the destination is in a heap
// too, the receiver asks the sender to *put* the first half meanwhile, so that both cores work.
//
// Each chunk of that half has a *ticket*, a number that either end can claim in the receiver's
// ring. The receiver claims what is left once it has got its own half, and so never waits for a
// sender that is away.
//
// A process that withdraws such a transfer *bars* the peer from its heap, by a count in its ring
// that takes effect at once, and then tells it which world that is for. The peer looks at the bar
// after it has got, and before it puts, having said that it is about to.
#include <algorithm>
#include <list>

#include "data/bulk_copy.h"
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
    const bool wants_help = link.writer && sends_.find(work.latest_send) == nullptr &&
                            destination.accepts_direct_copy();
    const std::uint64_t target =
        wants_help ? node_.heap().offset_of(destination.buffer.bytes()) : shm::nowhere;
    Share share{target};
    if (target != shm::nowhere) {
      share.bytes = bytes / 2 / shm::line_bytes * shm::line_bytes;
      share.earlier_ticket = link.writer->issue_tickets(share.chunk_count());
      post_step(route, {ask_to_put, incoming.request.send}, as_payload(share));
    }
    work.gets.push_back({route, &incoming, share});
    node_.add_to_backlog(link);
    return true;
  }

  bool on_step(PeerId peer, const Step& step, std::span<const std::byte> payload) override {
    shm::Link& link = node_.link_to(peer);
    Work& work = work_with(peer);
    if (step.kind == barred) {
      link.barred_worlds.insert(static_cast<WorldNumber>(step.number));
      link.reader->note_bar_explained();
    } else if (find_send(peer, step.handle) == nullptr) {
      return false;
    } else if (step.kind == got) {
      owner_.on_send_ended(*sends_.take(step.handle).outgoing);
    } else if (const Share share = from_payload<Share>(payload).value();
               link.heap->reach(share.target + share.bytes)) {
      work.puts.push_back({step.handle, share, link.reader_number});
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
  static constexpr std::size_t chunk_bytes = 256 << 10;

  // All but the last name the sender's handle.
  enum StepKind : std::uint8_t {
    ask_to_put,  // The payload is the Share.
    got,
    barred,  // For the world with that `number`.
  };

  struct Chunk {
    std::size_t offset;
    std::size_t bytes;
  };

  // The start of a payload, which its sender is asked to put.
  struct Share {
    std::uint64_t chunk_count() const { return (bytes + chunk_bytes - 1) / chunk_bytes; }
    bool has_ticket(std::uint64_t ticket) const {
      return ticket > earlier_ticket && ticket <= earlier_ticket + chunk_count();
    }
    Chunk chunk_of(std::uint64_t ticket) const {
      const std::size_t offset = (ticket - earlier_ticket - 1) * chunk_bytes;
      return {offset, std::min(bytes - offset, chunk_bytes)};
    }

    std::uint64_t target = 0;  // In the receiver's heap.
    std::uint64_t bytes = 0;
    std::uint64_t earlier_ticket = 0;  // The one before its first.
  };

  struct Get {
    Route route;
    Incoming* incoming;
    Share share;
    std::size_t moved = share.bytes;  // The end of what has been got after the share.
  };

  struct Put {
    Handle send;
    Share share;
    std::uint64_t reader_number;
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
    const Put& put = puts.front();
    const Send* send = sends_.find(put.send);
    shm::HeapGuard& guard = link.reader->heap_guard();
    std::uint64_t claimed = guard.last_ticket_claimed;
    // If the peer has left, the news of that will end the send.
    if (send == nullptr || link.barred_worlds.contains(send->route.own_world) ||
        put.reader_number != link.reader_number || !put.share.has_ticket(claimed + 1)) {
      puts.pop_front();
      return true;
    }
    const std::uint64_t ticket = claimed + 1;
    guard.ticket_being_put = ticket;
    const bool is_barred = link.reader->is_barred();
    if (!is_barred && guard.last_ticket_claimed.compare_exchange_strong(claimed, ticket)) {
      const Buffer& payload = send->outgoing->payload;
      const auto [offset, bytes] = put.share.chunk_of(ticket);
      (outgrows_the_cache(payload.size()) ? stream_bytes : overwrite_lines)(
          link.heap->at(put.share.target + offset), payload.data() + offset, bytes);
    }
    guard.ticket_being_put = shm::HeapGuard::no_ticket;
    link.reader->wake_writer();
    if (!is_barred && !put.share.has_ticket(ticket + 1)) puts.pop_front();
    return !is_barred;
  }

  // The next chunk that nobody has begun: from our own part, and then from the sender's share. Any
  // earlier tickets that are left are of transfers that have been withdrawn.
  static std::optional<Chunk> claim_chunk(shm::HeapGuard& guard, Get& get) {
    if (const std::size_t rest = get.incoming->destination.buffer.size() - get.moved; rest > 0) {
      const Chunk chunk{get.moved, std::min(rest, chunk_bytes)};
      get.moved += chunk.bytes;
      return chunk;
    }
    for (std::uint64_t claimed = guard.last_ticket_claimed;;) {
      const std::uint64_t ticket = std::max(claimed, get.share.earlier_ticket) + 1;
      if (!get.share.has_ticket(ticket)) return std::nullopt;
      if (guard.last_ticket_claimed.compare_exchange_strong(claimed, ticket))
        return get.share.chunk_of(ticket);
    }
  }

  bool advance_gets(shm::Link& link, std::list<Get>& gets) {
    shm::HeapGuard& guard = link.writer->heap_guard();
    for (auto get = gets.begin(); get != gets.end(); ++get) {
      if (link.barred_worlds.contains(get->route.own_world)) continue;
      Incoming& incoming = *get->incoming;
      if (const std::optional<Chunk> chunk = claim_chunk(guard, *get)) {
        incoming.destination.write(
            chunk->offset, {link.heap->at(incoming.request.key + chunk->offset), chunk->bytes});
        return true;
      }
      std::atomic_thread_fence(std::memory_order_acquire);
      if (get->share.has_ticket(guard.ticket_being_put) || link.reader->is_barred() ||
          !link.has_room_for_step())
        continue;
      post_step(get->route, {got, incoming.request.send});
      gets.erase(get);
      owner_.on_receive_ended(incoming);
      return true;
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
