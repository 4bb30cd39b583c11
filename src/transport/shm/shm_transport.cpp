#include "transport/shm/shm_transport.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"

namespace troupe::shm {
namespace {

// So that a flood of connections cannot keep us from the rings.
constexpr int most_events_a_turn = 1024;
// Past this, a peer that is in the middle of a copy must have been stopped.
constexpr int most_milliseconds_to_put = 1000;

}  // namespace

ShmTransport::ShmTransport(Listener& listener, Peers& peers, Heap& heap)
    : listener_(listener), peers_(peers), heap_(heap) {}

Link& ShmTransport::add_link(PeerId peer) {
  links_.resize(std::max<std::size_t>(links_.size(), peer + 1));
  return *(links_[peer] = std::make_unique<Link>(Link{.peer = peer}));
}

Link* ShmTransport::open(PeerId peer) {
  acceptor_.set_paused(false);
  Link& link = link_to(peer);
  // A peer that had lost us in an earlier world has dropped our ring, and needs a new one.
  if (link.writer_has_hung_up) close_writer(link);
  return &link;
}

void ShmTransport::send(const Route& route, Outgoing& outgoing) {
  Link& link = link_to(route.peer);
  if (!link.unsent.empty() || (!link.writer && !connect(link)) ||
      !link.writer->has_room_for(outgoing.payload.size()))
    return enqueue(link, outgoing);
  link.writer->write(outgoing.header, outgoing.payload);
  listener_.on_sent(outgoing);
}

void ShmTransport::post(const Route& route, const Header& header,
                        std::span<const std::byte> payload) {
  Link& link = link_to(route.peer);
  if (link.unsent.empty() && (link.writer || connect(link)) &&
      link.writer->has_room_for(payload.size()))
    return link.writer->write(header, payload);
  auto copy = std::make_unique<Posted>(Posted{{header}, {payload.begin(), payload.end()}});
  copy->payload = std::span(copy->bytes);
  enqueue(link, *copy);
  posted_.emplace(copy.get(), std::move(copy));
}

void ShmTransport::enqueue(Link& link, Outgoing& outgoing) {
  link.unsent.push(outgoing);
  if (link.writer) link.writer->is_behind = true;
  add_to_backlog(link);
}

void ShmTransport::end_send(Outgoing& outgoing) {
  if (posted_.erase(&outgoing) == 0) listener_.on_sent(outgoing);
}

// A protocol's steps stay, as they may be what tells the peer of the withdrawal.
void ShmTransport::withdraw(const Route& route) {
  Link& link = link_to(route.peer);
  Queue<Outgoing> withdrawn;
  for (Queue<Outgoing> all = link.unsent.take_all(); !all.empty();) {
    Outgoing& each = all.pop();
    const bool stays =
        each.header.world != route.their_world || each.header.kind == Header::Kind::step;
    (stays ? link.unsent : withdrawn).push(each);
  }
  while (!withdrawn.empty()) end_send(withdrawn.pop());
}

void ShmTransport::disconnect(PeerId peer, bool is_graceful) {
  if (peer >= links_.size() || !links_[peer]) return;
  Link& link = *links_[peer];
  if (!is_graceful) {
    bar_from_heap(link);
    close_writer(link);
    close_reader(link);
  }
  if (!close_unused(peer)) closing_.insert(peer);
}

// Our ring stays until its reader has all that it was sent. The peer's stays until the peer closes
// it, as it may be writing already for a world that we are about to join. Returns false if there is
// more to wait for than that.
bool ShmTransport::close_unused(PeerId peer) {
  if (peers_.use_count(peer) > 0 || !links_[peer]) return true;
  Link& link = *links_[peer];
  if (link.writer && !link.writer_has_hung_up) {
    link.writer->reclaim_bounce_buffers();
    if (!link.unsent.empty() || link.writer->holds_bounce_buffers()) return false;
  }
  close_writer(link);
  while (!link.unsent.empty()) end_send(link.unsent.pop());
  std::erase(backlog_, &link);
  link.is_backlogged = false;
  if (link.reader_has_hung_up) close_reader(link);
  if (!link.reader) links_[peer].reset();
  return true;
}

void ShmTransport::close_writer(Link& link) {
  if (!link.writer) return;
  std::erase(writable_, &link);
  sockets_.remove(link.writer->connection().get());
  link.writer->reclaim_all();
  link.writer.reset();
  link.writer_has_hung_up = false;
}

void ShmTransport::close_reader(Link& link) {
  if (!link.reader) return;
  std::erase(readable_, &link);
  sockets_.remove(link.reader->connection().get());
  link.reader.reset();
  link.heap.reset();
  link.reader_has_hung_up = false;
}

void ShmTransport::on_breakdown(const Error& /*cause*/) noexcept {
  for (Link* link : writable_) bar_from_heap(*link);
}

void ShmTransport::bar_from_heap(Link& link) noexcept {
  if (!link.writer) return;
  link.writer->bar_reader();
  pollfd hang_up{.fd = link.writer->connection().get(), .events = POLLRDHUP};
  for (int waited = 0; link.writer->is_reader_putting() && ::poll(&hang_up, 1, 1) <= 0; ++waited) {
    if (waited == most_milliseconds_to_put) return heap_.retire_blocks_in_use();
  }
}

void ShmTransport::reclaim_bounce_buffers() {
  for (Link* link : writable_) link->writer->reclaim_bounce_buffers();
}

bool ShmTransport::has_died(PeerId peer) { return !is_listening(peers_.card_of(peer).identity); }

bool ShmTransport::poll() {
  bool progressed = false;
  for (Link* link : readable_) progressed |= read(*link);
  if (!backlog_.empty()) progressed |= work_off_backlog();
  return progressed;
}

// At most one lap, so that a fast writer cannot keep us from the other rings.
[[gnu::always_inline]] inline bool ShmTransport::read(Link& link) {
  RingReader& reader = *link.reader;
  for (std::uint32_t count = 0; count < cell_count; ++count) {
    const Cell* cell = reader.peek();
    if (cell == nullptr) return count > 0;
    const bool should_stop =
        listener_.on_message(link.peer, cell->header(), reader.payload_of(*cell));
    if (cell->storage == Storage::bounce_buffer)
      reader.give_back(static_cast<BounceIndex>(cell->offset / bounce_bytes));
    reader.pop();
    if (should_stop) break;
  }
  return true;
}

void ShmTransport::add_to_backlog(Link& link) {
  if (!std::exchange(link.is_backlogged, true)) backlog_.push_back(&link);
}

bool ShmTransport::work_off_backlog() {
  if (pool_.free_count() == 0) reclaim_bounce_buffers();
  bool progressed = false;
  for (std::size_t index = 0; index < backlog_.size();) {  // The listener may add to it.
    Link& link = *backlog_[index];
    if (link.writer) progressed |= write(link);
    link.is_backlogged =
        !link.unsent.empty() ||
        std::ranges::any_of(link_users_, [&](LinkUser* user) { return user->has_work(link.peer); });
    if (link.is_backlogged) {
      ++index;
    } else {
      backlog_[index] = backlog_.back();
      backlog_.pop_back();
    }
  }
  return progressed;
}

bool ShmTransport::write(Link& link) {
  RingWriter& writer = *link.writer;
  bool progressed = false;
  for (; !link.unsent.empty() && writer.has_room_for(link.unsent.front().payload.size());
       progressed = true) {
    Outgoing& outgoing = link.unsent.pop();
    writer.write(outgoing.header, outgoing.payload);
    end_send(outgoing);
  }
  writer.is_behind = !link.unsent.empty();
  for (LinkUser* user : link_users_) progressed |= user->advance(link);
  return progressed;
}

// No transfer has begun where we run out of descriptors or memory, so the engine can go on.
bool ShmTransport::connect(Link& link) try {
  const Card& card = peers_.card_of(link.peer);
  const bool has_membarrier = peers_.own_card().has_membarrier;
  const Descriptor memory = create_memory("troupe-ring", sizeof(Ring));
  Mapping<Ring> ring = map<Ring>(memory);
  ring->writer_has_membarrier = has_membarrier;
  std::optional<Descriptor> connection =
      send_handshake(card.identity, {peers_.own_name_for(link.peer), card.secret}, memory,
                     pool_.memory(), heap_.memory());
  if (!connection) listener_.on_lost(link.peer, "it has exited");
  if (!connection || !*connection) return false;
  sockets_.add(connection->get(), EPOLLIN);
  link.writer.emplace(std::move(ring),
                      Waker(std::move(*connection), has_membarrier && card.has_membarrier), pool_);
  link.writer->is_behind = !link.unsent.empty();
  writable_.push_back(&link);
  return true;
} catch (const Error& error) {
  listener_.on_exhausted(link.peer, error.what());
  return false;
}

void ShmTransport::accept(PeerId peer, Descriptor connection, const SharedFiles& files) {
  Link& link = link_to(peer);
  while (link.reader && read(link)) continue;  // A ring that the peer has closed may hold more.
  close_reader(link);
  Mapping<Ring> ring = map<Ring>(files.ring);
  Mapping<BounceBuffers> buffers = map<BounceBuffers>(files.buffers);
  const bool both_have_membarrier = peers_.own_card().has_membarrier && ring->writer_has_membarrier;
  link.heap.emplace(files.heap);
  sockets_.add(connection.get(), EPOLLIN);
  link.reader.emplace(std::move(ring), std::move(buffers),
                      Waker(std::move(connection), both_have_membarrier));
  link.reader_number = ++reader_count_;
  readable_.push_back(&link);
}

bool ShmTransport::poll_rarely(Time /*now*/) {
  bool progressed = false;
  for (Link* link : backlog_) progressed |= !link->writer && connect(*link);
  for (int count = 0; count < most_events_a_turn; ++count) {
    const std::optional<int> socket = sockets_.next_ready();
    if (!socket) break;
    attend(*socket);
    progressed = true;
  }
  if (!closing_.empty()) std::erase_if(closing_, [&](PeerId peer) { return close_unused(peer); });
  return progressed;
}

void ShmTransport::attend(int socket) try {
  const auto on_handshake = [this](PeerId peer, Descriptor connection, const SharedFiles& files) {
    accept(peer, std::move(connection), files);
  };
  if (acceptor_.attend(socket, on_handshake)) return;
  if (std::array<char, 64> rings; ::read(socket, rings.data(), rings.size()) > 0) return;

  // The peer has closed that ring. If it has died, the launcher or a failure detector will say so.
  sockets_.remove(socket);
  for (Link* link : writable_) {
    if (link->writer->connection().get() != socket) continue;
    link->writer_has_hung_up = true;
    closing_.insert(link->peer);
  }
  for (Link* link : readable_) {
    if (link->reader->connection().get() != socket) continue;
    while (read(*link)) continue;
    link->reader_has_hung_up = true;
    closing_.insert(link->peer);
  }
} catch (const Error& error) {
  acceptor_.set_paused(true);
  listener_.on_exhausted(std::nullopt, error.what());
}

Transport::Sleep ShmTransport::prepare_to_sleep() {
  set_asleep(true);
  fence_before_sleeping(peers_.own_card().has_membarrier);
  if (poll() || std::erase_if(closing_, [&](PeerId peer) { return close_unused(peer); }) > 0)
    return Sleep::not_now;
  // Nothing signals that a refused connection is worth trying again.
  const bool all_connected =
      std::ranges::all_of(backlog_, [](Link* link) { return link->writer.has_value(); });
  return all_connected ? Sleep::until_woken : Sleep::briefly;
}

void ShmTransport::set_asleep(bool is_asleep) {
  for (Link* link : readable_) link->reader->set_asleep(is_asleep);
  for (Link* link : writable_)
    link->writer->set_asleep(is_asleep && (link->is_backlogged || closing_.contains(link->peer)));
}

}  // namespace troupe::shm
