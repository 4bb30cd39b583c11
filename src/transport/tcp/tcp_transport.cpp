#include "transport/tcp/tcp_transport.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace troupe::tcp {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t read_buffer_bytes = 256 << 10;
constexpr std::size_t most_events = 64;
// With its header, such a payload fits in a small block of the pool.
constexpr std::size_t most_copied_bytes = 4000;
// Enough for a host to answer on a working network, so that the first send leaves before its call
// returns.
constexpr auto time_for_quick_call = 2ms;
constexpr auto time_between_stall_checks = 2s;
constexpr auto time_to_linger = 1s;

Time time_now() { return std::chrono::steady_clock::now(); }

}  // namespace

// What the listeners send meanwhile is only queued, so no connection is entered twice, and the
// answers to many messages share a system call.
void TcpTransport::calling_listeners(const auto& work) {
  if (std::exchange(is_calling_listeners_, true)) return work();
  work();
  if (has_queued_) write_pending();
  is_calling_listeners_ = false;
}

TcpTransport::TcpTransport(Listener& listener, Peers& peers, Pool& pool, Options options)
    : shared_{listener, bulk_listener,      peers,
              pool,     std::move(options), std::vector<std::byte>(read_buffer_bytes)},
      acceptor_(peers, shared_.sockets, shared_.options,
                [this](Call call) { link_to(call.peer).answer(std::move(call)); }) {
  Card& card = peers.own_card();
  for (const Interface& interface : shared_.options.interfaces)
    card.tcp_hosts.push_back(interface.address);
  card.tcp_port = acceptor_.port();
}

TcpTransport::~TcpTransport() {
  shared_.writer.stop();
  const Time deadline = time_now() + time_to_linger;
  for (const auto& [socket, connection] : shared_.by_socket) connection->stop_writing();
  for (const auto& [socket, connection] : shared_.by_socket) connection->linger(deadline);
}

TcpTransport::Link& TcpTransport::link_to(PeerId peer) {
  if (peer >= links_.size()) links_.resize(peer + 1);
  if (!links_[peer]) links_[peer] = std::make_unique<Link>(peer, shared_);
  return *links_[peer];
}

TcpTransport::Link& TcpTransport::prepare_link(PeerId peer) {
  Link& link = link_to(peer);
  link.prepare_to_send();
  return link;
}

std::string TcpTransport::describe(PeerId peer) {
  Link& link = prepare_link(peer);
  if (!link.is_open()) calling_listeners([&] { link.advance_call(24h); });
  const std::string address = link.local_address();
  if (address.empty()) return "TCP";
  const std::vector<Interface>& interfaces = shared_.options.interfaces;
  const auto used = std::ranges::find(interfaces, address, &Interface::address);
  return fmt::format("TCP over {}", used == interfaces.end() ? address : used->name);
}

void TcpTransport::send(const Route& route, Outgoing& outgoing) {
  Link& link = prepare_link(route.peer);
  const Buffer& payload = outgoing.payload;
  const bool is_held = decide_to_hold(link, payload.size());
  const bool is_copied =
      payload.size() <= most_copied_bytes || !payload.is_host_contiguous() || !link.is_open();
  // Other worlds go on without a member that has died, and must get all that it has sent.
  const bool ends_now = is_held && is_copied && route.own_world == launched_world;
  link.outbox().add({outgoing.header}, payload, is_copied, route.own_world,
                    ends_now ? nullptr : &outgoing);
  write_unless_held(link, is_held);
  if (ends_now) shared_.listener.on_sent(outgoing);
}

void TcpTransport::post(const Route& route, const Header& header,
                        std::span<const std::byte> payload) {
  Link& link = prepare_link(route.peer);
  const bool is_held = header.is_request() && decide_to_hold(link, payload.size());
  link.outbox().add({header}, payload, true, route.own_world, nullptr);
  write_unless_held(link, is_held);
}

void TcpTransport::post_before_bulk(const Route& route, const Header& header,
                                    std::span<const std::byte> payload) {
  prepare_link(route.peer).outbox().add({header}, payload, true, route.own_world, nullptr);
}

void TcpTransport::send_bulk(const Route& route, Outgoing& outgoing) {
  Link& link = prepare_link(route.peer);
  link.outbox().add({outgoing.header, FrameKind::bulk}, outgoing.payload, false, route.own_world,
                    &outgoing);
  write_soon(link);
}

// A thread that sleeps in the engine would not notice the end of a held send.
bool TcpTransport::decide_to_hold(Link& link, std::size_t payload_bytes) {
  if (is_calling_listeners_ || has_sleeper_ || !link.is_open() || link.awaits_room()) return false;
  const Time now = time_now();
  const Batch::Verdict verdict =
      link.batch.add(bursts_.number_at(now), now, sizeof(FrameHeader) + payload_bytes);
  if (verdict != Batch::Verdict::begin_hold) return verdict == Batch::Verdict::hold;
  mark_pending(link);
  return shared_.writer.write_at(link.outbox(), link.batch.deadline());
}

// If packing the frame has taken until the deadline, the background writer may have come and gone.
void TcpTransport::write_unless_held(Link& link, bool is_held) {
  if (!is_held || time_now() >= link.batch.deadline()) write_soon(link);
}

void TcpTransport::mark_pending(Link& link) {
  if (!std::exchange(link.is_pending, true)) pending_.push_back(&link);
}

void TcpTransport::write_soon(Link& link) {
  if (is_calling_listeners_) {
    has_queued_ = true;
    return mark_pending(link);
  }
  calling_listeners([&] { write(link); });
}

void TcpTransport::write(Link& link) {
  if (link.is_closed() && !link.outbox().empty()) {
    acceptor_.accept_waiting();  // It may have called already.
    link.advance_call(time_for_quick_call);
  }
  link.write();
  const Time now = time_now();
  link.batch.note_write(now);
  bursts_.note_write(now);
}

// Writing may make the listeners send more. That is left for the next poll, or else one long
// payload could keep this process from reading.
void TcpTransport::write_pending() {
  being_written_.swap(pending_);
  for (Link* link : being_written_) {
    link->is_pending = false;
    write(*link);
  }
  being_written_.clear();
  has_queued_ = false;
  for (Link* link : pending_) link->hand_over();
}

void TcpTransport::withdraw(const Route& route) {
  if (route.peer < links_.size() && links_[route.peer])
    calling_listeners([&] { links_[route.peer]->withdraw(route.own_world); });
}

void TcpTransport::disconnect(PeerId peer, bool is_graceful) {
  if (peer < links_.size() && links_[peer])
    calling_listeners([&] { links_[peer]->disconnect(is_graceful); });
}

bool TcpTransport::flush() {
  is_flushing_ = !pending_.empty() || !std::ranges::all_of(links_, [](const auto& link) {
    return !link || link->is_flushed();
  });
  return !is_flushing_;
}

bool TcpTransport::poll() {
  bursts_.end();
  if (is_calling_listeners_) return false;
  bool has_moved = !pending_.empty();
  calling_listeners([&] {
    if (has_moved) write_pending();
    if (needs_epoll()) {
      has_moved |= attend_sockets();
    } else if (!shared_.by_socket.empty()) {
      has_moved |= shared_.by_socket.begin()->second->read();
    }
  });
  return has_moved;
}

// To read a lone connection costs no more than to ask whether it can be read. Looking for callers
// is then left to `poll_rarely`, as it is where UCX carries everything.
bool TcpTransport::needs_epoll() const {
  const std::map<int, Connection*>& all = shared_.by_socket;
  return all.size() > 1 || (all.size() == 1 && all.begin()->second->awaits_room());
}

bool TcpTransport::attend_sockets() {
  std::array<epoll_event, most_events> room;  // NOLINT(*-member-init): this is polled.
  const std::span<epoll_event> events = shared_.sockets.ready(room);
  for (const epoll_event& event : events) {
    const int socket = event.data.fd;
    const auto found = shared_.by_socket.find(socket);
    if (found == shared_.by_socket.end()) {
      if (!acceptor_.attend(socket)) advance_calls();
      continue;
    }
    auto& link = static_cast<Link&>(*found->second);
    if ((event.events & EPOLLOUT) != 0) write(link);
    if ((event.events & ~EPOLLOUT) != 0) link.read();
  }
  return !events.empty();
}

// Returns whether any has ended.
bool TcpTransport::advance_calls() {
  const std::size_t count = shared_.calling.size();
  for (Connection* connection : std::vector(shared_.calling.begin(), shared_.calling.end()))
    connection->advance_call();
  return shared_.calling.size() != count;
}

bool TcpTransport::poll_rarely(Time /*now*/) {
  bool has_moved = false;
  if (!needs_epoll()) calling_listeners([&] { has_moved = attend_sockets(); });
  if (!shared_.calling.empty()) calling_listeners([&] { has_moved |= advance_calls(); });
  return has_moved;
}

void TcpTransport::tick(Time now) {
  if (now < next_stall_check_) return;
  next_stall_check_ = now + time_between_stall_checks;
  calling_listeners([&] {
    for (const auto& [socket, connection] : std::map(shared_.by_socket))
      connection->check_for_stall();
  });
}

Transport::Sleep TcpTransport::prepare_to_sleep() {
  has_sleeper_ = true;
  if (!pending_.empty()) return Sleep::not_now;
  // No descriptor says when it is time to try another address, or that the kernel has sent all.
  if (std::exchange(is_flushing_, false) || !shared_.calling.empty()) return Sleep::briefly;
  return Sleep::until_woken;
}

// The sends will never end, and their owners may free the buffers all the same.
void TcpTransport::on_breakdown(const Error& /*cause*/) noexcept {
  for (const auto& [socket, connection] : shared_.by_socket) connection->outbox().freeze();
}

}  // namespace troupe::tcp
