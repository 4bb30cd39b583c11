#include "transport/shm/shm_transport.h"

#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "transport/local_sockets.h"
#include "transport/shm/meeting.h"

namespace troupe::shm {
namespace {

// So that a flood of connections cannot keep us from the rings.
constexpr int most_events_a_turn = 1024;
// Past this, a peer that is in the middle of a copy must have been stopped.
constexpr int most_milliseconds_to_place = 1000;

bool ask_for(RingWriter& writer, const Incoming& incoming) {
  return writer.write(CellKind::fetch,
                      {nowhere, incoming.destination.buffer.size(), incoming.ticket});
}

}  // namespace

ShmTransport::ShmTransport(Listener& listener, Directory& directory, const Card& own_card,
                           Heap& heap)
    : listener_(listener),
      directory_(directory),
      heap_(heap),
      secret_(own_card.secret),
      has_membarrier_(own_card.has_membarrier),
      listening_socket_(listen_as(own_card.identity)) {
  sockets_.add(listening_socket_.get(), EPOLLIN);
}

ShmTransport::~ShmTransport() { remove_socket_file(listening_socket_); }

void ShmTransport::listen_in_folder(const Card& own_card) {
  sockets_.remove(listening_socket_.get());
  listening_socket_ = listen_as(own_card.identity, true);
  sockets_.add(listening_socket_.get(), EPOLLIN);
}

inline ShmTransport::Link& ShmTransport::link_to(PeerId peer) {
  const std::size_t index = index_of(peer);
  if (index >= links_.size() || !links_[index]) [[unlikely]] {
    links_.resize(std::max(links_.size(), index + 1));
    links_[index] = std::make_unique<Link>();
    links_[index]->peer = peer;
  }
  return *links_[index];
}

void ShmTransport::send(PeerId peer, Outgoing& outgoing) {
  Link& link = link_to(peer);
  if (link.unsent.empty() && (link.writer || connect(link)) &&
      write_message_or_offer(link, outgoing)) {
    return note_written(outgoing);
  }
  link.unsent.push(outgoing);
  if (link.writer) link.writer->is_behind = true;
  add_to_backlog(link);
}

inline bool ShmTransport::write_message_or_offer(Link& link, Outgoing& outgoing) {
  RingWriter& writer = *link.writer;
  if (!outgoing.is_offer) {
    if (!writer.has_room_for(outgoing.payload.size())) return false;
    writer.write_message(outgoing.header, outgoing.payload);
    return true;
  }
  const std::uint64_t offset = place_of(outgoing.payload);
  if (!writer.write(CellKind::offer, {offset, 0, reinterpret_cast<Ticket>(&outgoing)},
                    outgoing.header))
    return false;
  outgoing.is_lent = offset != nowhere;
  link.lent_count += outgoing.is_lent;
  return true;
}

std::uint64_t ShmTransport::place_of(const Buffer& buffer) {
  return buffer.is_host_contiguous() ? heap_.offset_of(buffer.bytes()) : nowhere;
}

// Reading a device's memory can fail, which must not leave half of a parcel.
bool ShmTransport::send_parcel(PeerId peer, const Outgoing& outgoing) {
  Link& link = link_to(peer);
  if (outgoing.payload.size() > largest_parcel || !link.writer || !link.unsent.empty() ||
      outgoing.payload.device_memory() != nullptr || place_of(outgoing.payload) != nowhere)
    return false;
  if (link.writer->write_parcel(outgoing)) return true;
  reclaim_slots();
  return link.writer->write_parcel(outgoing);
}

void ShmTransport::reclaim_slots() {
  for (Link* link : writable_) link->writer->reclaim_slots();
}

void ShmTransport::fetch(PeerId peer, Incoming& incoming) {
  Link& link = link_to(peer);
  incoming.moved = 0;
  if (Parcels::has(incoming.ticket)) {
    if (link.parcels.fetch(*link.reader, incoming) != nullptr) listener_.on_fetched(incoming);
    return;
  }
  const bool is_connected = link.writer || connect(link);
  // A peer that is borrowing from us has enough to do.
  const bool wants_help = link.lent_count == 0 && incoming.destination.accepts_direct_copy();
  if (link.borrower->borrow(incoming, wants_help ? place_of(incoming.destination.buffer) : nowhere))
    return add_to_backlog(link);
  if (is_connected && ask_for(*link.writer, incoming)) return link.arriving.push(incoming);
  link.unasked.push(incoming);
  add_to_backlog(link);
}

Transport::Rings ShmTransport::rings_with(PeerId peer) {
  Link& link = link_to(peer);
  return {link.reader ? &*link.reader : nullptr, link.writer ? &*link.writer : nullptr};
}

void ShmTransport::bar_peers() noexcept {
  for (Link* link : writable_) bar(*link);
}

void ShmTransport::bar(Link& link) noexcept {
  pollfd hang_up{.fd = link.writer->connection().get(), .events = POLLRDHUP};
  for (int waited = 0; !link.writer->bar_reader() && ::poll(&hang_up, 1, 1) <= 0; ++waited) {
    if (waited == most_milliseconds_to_place) return heap_.condemn();
  }
}

void ShmTransport::forget(PeerId peer) {
  Link& link = link_to(peer);
  for (std::vector<Link*>* links : {&readable_, &writable_, &backlog_}) std::erase(*links, &link);
  if (link.reader) sockets_.remove(link.reader->connection().get());
  if (link.writer) {
    sockets_.remove(link.writer->connection().get());
    bar(link);
    link.writer->reclaim_all();
  }
  links_[index_of(peer)] = std::make_unique<Link>(Link{.peer = peer, .is_forgotten = true});
}

bool ShmTransport::has_died(PeerId peer) {
  return !is_listening(directory_.card_of(peer).identity);
}

bool ShmTransport::poll() {
  bool progressed = false;
  for (Link* link : readable_) progressed |= read(*link);
  if (!backlog_.empty()) progressed |= work_off_backlog();
  return progressed;
}

// At most one lap, so that a fast writer cannot keep us from the other rings.
inline bool ShmTransport::read(Link& link) {
  for (std::uint32_t count = 0; count < cell_count; ++count) {
    const Cell* cell = link.reader->peek();
    if (cell == nullptr) return count > 0;
    const bool should_stop = handle(link, *cell);
    link.reader->pop();
    if (should_stop) break;
  }
  return true;
}

// Returns whether something better than reading on has come up.
inline bool ShmTransport::handle(Link& link, const Cell& cell) {
  switch (cell.kind) {
    case CellKind::message:
      return listener_.on_message(link.peer, cell.header(), link.reader->payload_of(cell));
    case CellKind::parcel:
      listener_.on_offer(link.peer, cell.header(), link.parcels.add(cell));
      return false;
    case CellKind::filled: {
      Incoming* finished = link.parcels.note_filled(*link.reader, cell.reference.bytes);
      if (finished != nullptr) listener_.on_fetched(*finished);
      return finished != nullptr;
    }
    case CellKind::offer:
      if (cell.reference.offset != nowhere) link.borrower->note_offer(cell);
      listener_.on_offer(link.peer, cell.header(), cell.reference.ticket);
      return false;
    case CellKind::fetch: {
      Outgoing& outgoing = *reinterpret_cast<Outgoing*>(cell.reference.ticket);
      if (cell.reference.offset != nowhere) {
        link.borrower->place(outgoing, cell.reference);
      } else {
        outgoing.payload = outgoing.payload.slice(0, cell.reference.bytes);
        outgoing.moved = 0;
        link.streaming.push(outgoing);
      }
      add_to_backlog(link);
      return true;
    }
    case CellKind::placed:
      link.borrower->note_placed(cell.reference.bytes);
      return true;
    case CellKind::taken:
      note_sent(link, *reinterpret_cast<Outgoing*>(cell.reference.ticket));
      return true;
    case CellKind::fragment: {
      Incoming& incoming = link.arriving.front();
      const auto payload = link.reader->payload_of(cell);
      incoming.destination.write(incoming.moved, payload);
      if (cell.storage == Storage::slot)
        link.reader->give_back(static_cast<Slot>(cell.reference.offset / slot_bytes));
      incoming.moved += payload.size();
      // Our own fragments must go out too, or the peer would sit idle.
      if (incoming.moved < incoming.destination.buffer.size()) return link.is_backlogged;
      listener_.on_fetched(link.arriving.pop());
      return true;
    }
  }
  return false;
}

void ShmTransport::add_to_backlog(Link& link) {
  if (!std::exchange(link.is_backlogged, true)) backlog_.push_back(&link);
}

bool ShmTransport::work_off_backlog() {
  if (pool_.free_count() == 0) reclaim_slots();
  bool progressed = false;
  for (std::size_t index = 0; index < backlog_.size();) {  // The listener may add to it.
    Link& link = *backlog_[index];
    if (link.writer) progressed |= write(link);
    link.is_backlogged = !link.unsent.empty() || !link.unasked.empty() || !link.streaming.empty() ||
                         (link.borrower && !link.borrower->is_idle());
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
  for (; !link.unasked.empty() && ask_for(writer, link.unasked.front()); progressed = true) {
    link.arriving.push(link.unasked.pop());
  }
  for (; !link.unsent.empty() && write_message_or_offer(link, link.unsent.front());
       progressed = true) {
    note_written(link.unsent.pop());
  }
  writer.is_behind = !link.unsent.empty();
  // One fragment a turn. Even an empty payload takes one, which tells the reader that it is done.
  if (!link.streaming.empty() && writer.write_fragment(link.streaming.front())) {
    const Outgoing& outgoing = link.streaming.front();
    if (outgoing.moved == outgoing.payload.size()) note_sent(link, link.streaming.pop());
    progressed = true;
  }
  if (link.borrower) progressed |= link.borrower->advance(*link.reader, writer, listener_);
  return progressed;
}

inline void ShmTransport::note_written(Outgoing& outgoing) {
  if (!outgoing.is_offer) listener_.on_sent(outgoing);
}

void ShmTransport::note_sent(Link& link, Outgoing& offer) {
  link.lent_count -= offer.is_lent;
  listener_.on_sent(offer);
}

// No transfer has begun where we run out of descriptors or memory, so only this world need fail.
void ShmTransport::withdraw(const Error& cause) {
  sockets_.remove(listening_socket_.get());
  listener_.on_lost(directory_.peer_named(directory_.own_name()).value(), cause.what());
}

bool ShmTransport::connect(Link& link) try {
  const Card& card = directory_.card_of(link.peer);
  const Descriptor memory = create_memory("troupe-ring", sizeof(Ring));
  std::optional<Descriptor> connection = greet(card.identity, {directory_.own_name(), card.secret},
                                               memory, pool_.memory(), heap_.memory());
  if (!connection) listener_.on_lost(link.peer, "it has exited");
  if (!connection || !*connection) return false;
  sockets_.add(connection->get(), EPOLLIN);
  link.writer.emplace(map<Ring>(memory),
                      Waker(std::move(*connection), has_membarrier_ && card.has_membarrier), pool_);
  link.writer->is_behind = !link.unsent.empty();
  writable_.push_back(&link);
  return true;
} catch (const Error& error) {
  withdraw(error);
  return false;
}

bool ShmTransport::poll_rare_work() {
  bool progressed = false;
  for (Link* link : backlog_) progressed |= !link->writer && connect(*link);
  for (int count = 0; count < most_events_a_turn; ++count) {
    const std::optional<int> socket = sockets_.next_ready();
    if (!socket) break;
    attend(*socket);
    progressed = true;
  }
  return progressed;
}

void ShmTransport::attend(int socket) try {
  const auto found =
      std::ranges::find(expected_, socket, [](auto& entry) { return entry.second.get(); });
  if (socket == listening_socket_.get()) {
    if (auto visitor = accept_visitor(listening_socket_))
      expect(std::move(visitor->connection), visitor->name);
  } else if (found != expected_.end()) {
    const auto entry = expected_.extract(found);
    welcome(entry.key(), std::move(entry.mapped()));
  } else if (std::array<char, 64> rings; ::read(socket, rings.data(), rings.size()) <= 0) {
    // The peer has finished, or the launcher or a sentry will say it died.
    sockets_.remove(socket);
  }
} catch (const Error& error) {
  withdraw(error);
}

// Only one connection waits in each member's name, which bounds what silent ones can hold.
void ShmTransport::expect(Descriptor connection, std::uint64_t name) {
  const std::optional<PeerId> peer = directory_.peer_named(name);
  if (!peer) return void(refuse("it is not from a member of this world"));
  if (const auto earlier = expected_.extract(*peer)) welcome(*peer, std::move(earlier.mapped()));
  sockets_.add(connection.get(), EPOLLIN);
  expected_.emplace(*peer, std::move(connection));
}

void ShmTransport::welcome(PeerId peer, Descriptor connection) {
  sockets_.remove(connection.get());
  std::optional<Visit> visit = read_greeting(connection, secret_);
  Link& link = link_to(peer);
  if (visit && link.reader) visit = refuse("its rank has connected already");
  if (!visit || link.is_forgotten) return;
  const bool both_have_membarrier = has_membarrier_ && directory_.card_of(peer).has_membarrier;
  sockets_.add(connection.get(), EPOLLIN);
  link.borrower.emplace(visit->heap);
  link.reader.emplace(map<Ring>(visit->ring), map<Slots>(visit->slots),
                      Waker(std::move(connection), both_have_membarrier));
  readable_.push_back(&link);
}

Transport::Sleep ShmTransport::prepare_to_sleep() {
  set_asleep(true);
  fence_before_sleeping(has_membarrier_);
  if (poll()) return Sleep::not_now;
  // Nothing signals that a refused connection is worth trying again.
  const bool all_connected =
      std::ranges::all_of(backlog_, [](Link* link) { return link->writer.has_value(); });
  return all_connected ? Sleep::until_woken : Sleep::briefly;
}

void ShmTransport::set_asleep(bool is_asleep) {
  for (Link* link : readable_) link->reader->set_asleep(is_asleep);
  for (Link* link : writable_) link->writer->set_asleep(is_asleep && link->is_backlogged);
}

}  // namespace troupe::shm
