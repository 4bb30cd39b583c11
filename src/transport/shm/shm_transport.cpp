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
      !link.writer->try_write(outgoing.header, outgoing.payload))
    return enqueue(link, outgoing);
  listener_.on_sent(outgoing);
}

void ShmTransport::post(const Route& route, const Header& header,
                        std::span<const std::byte> payload) {
  Link& link = link_to(route.peer);
  if (link.unsent.empty() && (link.writer || connect(link)) &&
      link.writer->try_write(header, payload))
    return;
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
  if (link.writer) link.writer->abandon_message();  // If it stays, it is written again.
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
  outbox_.bounce_pool.make_way_for(writable_.size());
  link.writer->stop_writing();
  if (!std::exchange(link.writer_has_hung_up, false) && link.writer->holds_eager_pages()) {
    stopped_writers_.push_back(std::move(*link.writer));
  } else {
    sockets_.remove(link.writer->connection().get());
  }
  link.writer.reset();
}

void ShmTransport::drop_stopped_writers(const auto& is_done) {
  stopped_writers_.remove_if([&](const RingWriter& writer) {
    if (!is_done(writer)) return false;
    sockets_.remove(writer.connection().get());
    return true;
  });
}

void ShmTransport::close_reader(Link& link) {
  if (!link.reader) return;
  std::erase(readable_, &link);
  watch_list_.remove(link);
  if (link.writer) link.writer->reader_ready_set = nullptr;
  sockets_.remove(link.reader->connection().get());
  link.reader.reset();
  link.heap.reset();
  link.memory.reset();
  link.reader_has_hung_up = false;
}

void ShmTransport::on_breakdown(const Error& /*cause*/) noexcept {
  for (Link* link : writable_) bar_from_heap(*link);
}

void ShmTransport::bar_from_heap(Link& link) noexcept {
  if (!link.writer) return;
  HeapGuard& guard = link.writer->heap_guard();
  ++guard.bar_count;
  pollfd hang_up{.fd = link.writer->connection().get(), .events = POLLRDHUP};
  for (int waited = 0;
       guard.ticket_being_put != HeapGuard::no_ticket && ::poll(&hang_up, 1, 1) <= 0; ++waited) {
    if (waited == most_milliseconds_to_put) return heap_.retire_blocks_in_use();
  }
}

void ShmTransport::reclaim_bounce_buffers() {
  for (Link* link : writable_) link->writer->reclaim_bounce_buffers();
}

bool ShmTransport::has_died(PeerId peer) { return !is_listening(peers_.card_of(peer).identity); }

bool ShmTransport::poll() {
  bool progressed = watch_list_.update();
  for (const WatchList::Entry& entry : watch_list_.watched()) progressed |= read(*entry.link);
  if (!backlog_.empty()) progressed |= work_off_backlog();
  return progressed;
}

// At most one lap, so that a fast writer cannot keep us from the other rings.
[[gnu::always_inline]] inline bool ShmTransport::read(Link& link) {
  RingReader& reader = *link.reader;
  for (std::uint32_t count = 0; count < wide_cell_count; ++count) {
    const Cell* cell = reader.peek();
    if (cell == nullptr) return count > 0;
    const bool should_stop =
        cell->is_whole_message()
            ? listener_.on_message(link.peer, cell->header(), reader.payload_of(*cell))
            : read_part(link, *cell);
    if (cell->storage == Storage::bounce_buffer || cell->storage == Storage::sample)
      reader.give_back(static_cast<BounceIndex>(cell->place.offset / bounce_bytes));
    reader.pop();
    if (should_stop) break;
  }
  return true;
}

[[gnu::noinline]] bool ShmTransport::read_part(Link& link, const Cell& cell) {
  const std::vector<std::byte> payload = link.reader->absorb(cell);
  return !payload.empty() && listener_.on_message(link.peer, cell.header(), payload);
}

void ShmTransport::add_to_backlog(Link& link) {
  if (!std::exchange(link.is_backlogged, true)) backlog_.push_back(&link);
}

bool ShmTransport::work_off_backlog() {
  if (outbox_.bounce_pool.free_count() == 0) reclaim_bounce_buffers();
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
  for (; !link.unsent.empty(); progressed = true) {
    if (!writer.try_write(link.unsent.front().header, link.unsent.front().payload)) break;
    end_send(link.unsent.pop());
  }
  writer.is_behind = !link.unsent.empty();
  for (LinkUser* user : link_users_) progressed |= user->advance(link);
  return progressed;
}

// No transfer has begun where we run out of descriptors or memory, so the engine can go on.
bool ShmTransport::connect(Link& link) try {
  const Dialled outcome = dial(link);
  if (outcome == Dialled::gone) listener_.on_lost(link.peer, "it has exited");
  return outcome == Dialled::connected;
} catch (const Error& error) {
  listener_.on_exhausted(link.peer, error.what());
  return false;
}

// A peer that only ever sends to us learns of our ready set from a ring that carries nothing.
void ShmTransport::show_ready_set(Link& link) try {
  if (!link.writer && !link.reader_has_hung_up && peers_.use_count(link.peer) > 0) dial(link);
} catch (const Error&) {
  return;  // It goes on giving notice through the socket.
}

ShmTransport::Dialled ShmTransport::dial(Link& link) {
  const Card& card = peers_.card_of(link.peer);
  const bool has_membarrier = peers_.own_card().has_membarrier;
  const Descriptor memory = create_memory("troupe-ring", sizeof(Ring));
  Mapping<Ring> ring = map<Ring>(memory);
  ring->writer_has_membarrier = has_membarrier;
  ring->number = ++writer_count_;
  std::optional<Descriptor> connection =
      send_handshake(card.identity, {peers_.own_name_for(link.peer), card.secret}, memory,
                     outbox_.memory, heap_.memory());
  if (!connection) return Dialled::gone;
  if (!*connection) return Dialled::try_later;
  sockets_.add(connection->get(), EPOLLIN);
  link.writer.emplace(std::move(ring),
                      Waker(std::move(*connection), has_membarrier && card.has_membarrier),
                      outbox_);
  link.writer->is_behind = !link.unsent.empty();
  if (link.reader) link.writer->reader_ready_set = &link.reader->writer_ready_set();
  writable_.push_back(&link);
  outbox_.bounce_pool.make_way_for(writable_.size());
  return Dialled::connected;
}

void ShmTransport::accept(PeerId peer, Descriptor connection, const SharedFiles& files) {
  Link& link = link_to(peer);
  while (link.reader && read(link)) continue;  // A ring that the peer has closed may hold more.
  close_reader(link);
  Mapping<Ring> ring = map<Ring>(files.ring);
  Mapping<Segment> segment = map<Segment>(files.segment);
  const bool both_have_membarrier = peers_.own_card().has_membarrier && ring->writer_has_membarrier;
  link.heap.emplace(files.heap);
  link.memory.emplace(connection);
  sockets_.add(connection.get(), EPOLLIN);
  link.reader.emplace(std::move(ring), std::move(segment),
                      Waker(std::move(connection), both_have_membarrier));
  link.reader_number = ++reader_count_;
  if (link.writer) link.writer->reader_ready_set = &link.reader->writer_ready_set();
  readable_.push_back(&link);
  watch_list_.add(link);
}

bool ShmTransport::poll_rarely(Time now) {
  bool progressed = false;
  for (LinkUser* user : link_users_) progressed |= user->poll_rarely(now);
  for (Link* link : backlog_) progressed |= !link->writer && connect(*link);
  for (int count = 0; count < most_events_a_turn; ++count) {
    const std::optional<int> socket = sockets_.next_ready();
    if (!socket) break;
    attend(*socket);
    progressed = true;
  }
  if (!closing_.empty()) std::erase_if(closing_, [&](PeerId peer) { return close_unused(peer); });
  drop_stopped_writers([](const RingWriter& writer) { return !writer.holds_eager_pages(); });
  return progressed;
}

void ShmTransport::attend(int socket) try {
  const auto on_handshake = [this](PeerId peer, Descriptor connection, const SharedFiles& files) {
    accept(peer, std::move(connection), files);
  };
  if (acceptor_.attend(socket, on_handshake)) return;
  if (std::array<char, 64> bytes; ::read(socket, bytes.data(), bytes.size()) <= 0)
    return on_hang_up(socket);
  if (Link* link = watch_list_.watch_if_parked(socket)) show_ready_set(*link);
} catch (const Error& error) {
  acceptor_.set_paused(true);
  listener_.on_exhausted(std::nullopt, error.what());
}

// The peer has closed that ring. If it has died, the launcher or a failure detector will say so.
void ShmTransport::on_hang_up(int socket) {
  sockets_.remove(socket);
  drop_stopped_writers(
      [&](const RingWriter& writer) { return writer.connection().get() == socket; });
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
}

Transport::Sleep ShmTransport::prepare_to_sleep() {
  set_asleep(true);
  fence_before_sleeping(peers_.own_card().has_membarrier);
  if (watch_list_.sweep() || poll() ||
      std::erase_if(closing_, [&](PeerId peer) { return close_unused(peer); }) > 0)
    return Sleep::not_now;
  // Nothing signals that a refused connection is worth trying again.
  const bool all_connected =
      std::ranges::all_of(backlog_, [](Link* link) { return link->writer.has_value(); });
  return all_connected && std::ranges::none_of(link_users_, &LinkUser::has_time_limit)
             ? Sleep::until_woken
             : Sleep::briefly;
}

void ShmTransport::set_asleep(bool is_asleep) {
  watch_list_.set_asleep(is_asleep);
  for (Link* link : writable_)
    link->writer->set_asleep(is_asleep && (link->is_backlogged || closing_.contains(link->peer)));
}

}  // namespace troupe::shm
