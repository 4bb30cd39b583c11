#include "transport/tcp/connection.h"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/archive.h"

namespace troupe::tcp {
namespace {

using namespace std::chrono_literals;

constexpr auto pause_between_calls = 100ms;
constexpr auto time_before_handing_over = 2ms;
// What is read in the hope of a header, when a large payload is likely to follow it. The part of
// that payload which comes along has to be copied.
constexpr std::size_t bytes_for_headers = 1024;

// `request` is SIOCOUTQ for what is unacknowledged, or SIOCOUTQNSD for what is unsent.
int bytes_in_kernel(int socket, unsigned long request) {
  int bytes = 0;
  return ioctl(socket, request, &bytes) == 0 ? bytes : 0;
}

ssize_t read_parts(int socket, std::span<std::byte> first, std::span<std::byte> second) {
  if (first.empty()) return recv(socket, second.data(), second.size(), 0);
  std::array<iovec, 2> parts{{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return recvmsg(socket, &message, 0);
}

}  // namespace

void Connection::prepare_to_send() {
  if (contact_ || (is_open() && !outbox_.has_goodbye())) return;
  const Card& card = shared_.peers.card_of(peer_);
  contact_ = {card.identity, card.secret};
  for (const std::string& host : card.tcp_hosts)
    contact_->addresses.push_back({host, card.tcp_port});
  whereabouts_ = card.whereabouts;
}

void Connection::advance_call(Duration most_to_wait) {
  if (state_ == State::closed && (!contact_ || contact_->addresses.empty())) {
    state_ = State::lost;
    return shared_.listener.on_lost(peer_,
                                    "its card has no TCP address; give every rank the same "
                                    "TROUPE_NODE_SIZE, TROUPE_ALWAYS_UCX and UCX_TLS");
  }
  if (state_ == State::closed) state_ = State::calling;
  if (state_ != State::calling) return;
  shared_.calling.insert(this);
  if (std::chrono::steady_clock::now() < next_call_) return;

  Connector::State state{};
  try {
    if (!connector_) {
      connector_.emplace(contact_->addresses, longest_outage(shared_.options.silence_limit),
                         &shared_.sockets, [this](int socket) { shared_.options.tune(socket); });
    }
    state = connector_->advance(most_to_wait);
  } catch (const Error& error) {
    close_socket();
    return shared_.listener.on_exhausted(peer_, error.what());
  }
  if (state == Connector::State::connected) say_hello(connector_->take_socket());
  if (state == Connector::State::failed)
    lose(fmt::format("no connection can be made ({})", std::strerror(connector_->error_number())));
}

void Connection::say_hello(PrivateDescriptor socket) {
  attach(std::move(socket), to_bytes(Hello{contact_->secret, shared_.peers.own_name_for(peer_),
                                           shared_.peers.own_card().identity, ++own_calls_}));
  state_ = State::unwelcomed;
  write();
}

void Connection::read_welcome() {
  Welcome welcome;
  const ssize_t count = recv(socket_->get(), &welcome, sizeof welcome, 0);
  if (count < 0 && errno == EAGAIN) return;
  if (count != sizeof welcome || welcome.identity != contact_->identity) return call_again();
  their_past_calls_ = std::max(their_past_calls_, welcome.latest_call);
  if (parked_ && parked_->hello.call <= their_past_calls_) parked_.reset();
  state_ = State::open;
  unwelcome_calls_ = 0;
  outbox_.confirm();
  write();
}

// Either the peer has died, as the next call will show, or the address has led to someone else.
void Connection::call_again() {
  if (contact_->addresses.size() > 1) Connector::distrust(contact_->addresses, remote_host_);
  if (!parked_ &&
      unwelcome_calls_ * pause_between_calls > longest_outage(shared_.options.silence_limit))
    return lose(fmt::format("what answers at {} is some other process", remote_host_));
  close_socket();
  if (unwelcome_calls_++ > 0) next_call_ = std::chrono::steady_clock::now() + pause_between_calls;
  start_afresh();
}

void Connection::answer(Call call) {
  if (state_ == State::unwelcomed) read_welcome();
  if (call.hello.call <= (parked_ ? parked_->hello.call : their_past_calls_)) return;
  const bool gives_way =
      state_ == State::unwelcomed && shared_.peers.own_card().identity > call.hello.identity;
  if (state_ == State::closed || state_ == State::calling || gives_way)
    return accept(std::move(call));
  parked_.emplace(std::move(call));
}

void Connection::accept(Call call) {
  close_socket();
  parked_.reset();
  their_past_calls_ = call.hello.call;
  attach(std::move(call.socket), to_bytes(Welcome{shared_.peers.own_card().identity, own_calls_}));
  state_ = State::open;
  unwelcome_calls_ = 0;
  outbox_.confirm();
  write();
}

void Connection::attach(PrivateDescriptor socket, const std::string& greeting) {
  connector_.reset();
  shared_.calling.erase(this);
  const int number = socket_.emplace(std::move(socket)).get();
  remote_host_ = remote_address_of(number).host;
  // It fits in the empty buffer. Should the connection have broken already, reading will tell.
  send(number, greeting.data(), greeting.size(), MSG_NOSIGNAL);
  shared_.sockets.add(number, EPOLLIN);
  shared_.by_socket[number] = this;
  reader_.emplace(peer_, shared_.pool, shared_.listener, *shared_.bulk_listener);
  outbox_.attach(number);
}

bool Connection::read() {
  const bool was_open = is_open();
  if (state_ == State::unwelcomed) read_welcome();
  if (!is_open()) return state_ != State::unwelcomed;
  const Reading first = read_once();
  if (first == Reading::more && !reader_->room().empty()) read_once();
  return first != Reading::nothing || !was_open;
}

Connection::Reading Connection::read_once() {
  const std::span<std::byte> room = reader_->room();
  std::span<std::byte> buffer = shared_.read_buffer;
  if (!room.empty() || reader_->expects_large_payload()) buffer = buffer.first(bytes_for_headers);
  const ssize_t result = read_parts(socket_->get(), room, buffer);
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return Reading::nothing;
  if (result <= 0) {
    on_broken(result < 0 ? errno : outbox_.error_number());
    return Reading::all;
  }

  const auto count = static_cast<std::size_t>(result);
  const std::size_t placed = std::min(count, room.size());
  reader_->fill(placed);
  reader_->take(buffer.first(count - placed));
  switch (reader_->state()) {
    case FrameReader::State::reading:
      return count == buffer.size() && room.empty() ? Reading::more : Reading::all;
    case FrameReader::State::at_goodbye:
      if (!outbox_.has_goodbye()) outbox_.add_goodbye();
      write();
      break;
    case FrameReader::State::at_nonsense:
      lose("it has sent a frame that makes no sense");
  }
  return Reading::all;
}

// A failure to write is left for `read` to find, after what the peer has sent before it.
void Connection::write() {
  if (!socket_) return;
  const bool is_blocked = outbox_.write().is_blocked;
  if (std::exchange(awaits_room_, is_blocked) != is_blocked)
    shared_.sockets.change(socket_->get(), is_blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
  if (is_blocked) hand_over();
  while (Outgoing* ended = outbox_.take_ended()) shared_.listener.on_sent(*ended);
  if (reader_->state() == FrameReader::State::at_goodbye && outbox_.has_written_goodbye()) {
    close_socket();
    has_asked_to_close_ = false;
    start_afresh();
  }
}

void Connection::hand_over() {
  shared_.writer.write_at(outbox_, std::chrono::steady_clock::now() + time_before_handing_over);
}

void Connection::on_broken(int error_number) {
  const bool has_hung_up = error_number == 0 || error_number == ECONNRESET || error_number == EPIPE;
  if (!has_hung_up)
    return lose(fmt::format("the connection has failed ({})", std::strerror(error_number)));
  if (!std::exchange(has_asked_to_close_, false)) return lose("it has closed the connection");
  // It has had no more use for the connection either.
  const bool has_said_goodbye = outbox_.has_written_goodbye();
  close_socket();
  if (!has_said_goodbye) report(outbox_.clear_to_goodbye());
  start_afresh();
}

void Connection::lose(const std::string& symptom) {
  if (shared_.peers.use_count(peer_) == 0) return disconnect(false);
  close_socket();
  state_ = State::lost;
  shared_.listener.on_lost(
      peer_,
      fmt::format("it may have died. It is at {}, and from {} {}. If it is alive, check the "
                  "network and any UCX_NET_DEVICES; an outage must be shorter than "
                  "TROUPE_SILENCE_LIMIT, which is {} s",
                  contact_ ? whereabouts_ : remote_host_, shared_.peers.own_card().whereabouts,
                  symptom, shared_.options.silence_limit.count()));
}

void Connection::disconnect(bool is_graceful) {
  if (is_graceful && state_ != State::lost) {
    if (!socket_ && outbox_.empty()) return close_socket();
    has_asked_to_close_ = true;
    outbox_.add_goodbye();
    write();
    return;
  }
  close_socket();
  has_asked_to_close_ = false;
  unwelcome_calls_ = 0;
  report(outbox_.clear());
  start_afresh();
}

void Connection::close_socket() {
  connector_.reset();
  shared_.calling.erase(this);
  state_ = State::closed;
  if (!socket_) return;
  const std::vector<Outgoing*> ended = outbox_.detach();
  shared_.sockets.remove(socket_->get());
  shared_.by_socket.erase(socket_->get());
  socket_.reset();
  reader_.reset();
  awaits_room_ = false;
  report(ended);
}

// For a connection that has just closed.
void Connection::start_afresh() {
  if (parked_) return accept(std::move(*parked_));
  if (!outbox_.empty()) advance_call();
}

void Connection::report(const std::vector<Outgoing*>& ended) const {
  for (Outgoing* outgoing : ended) shared_.listener.on_sent(*outgoing);
}

bool Connection::is_flushed() const {
  if (state_ == State::lost || state_ == State::closed) return true;
  return outbox_.empty() && (!socket_ || bytes_in_kernel(socket_->get(), SIOCOUTQNSD) == 0);
}

// If data comes for a socket that has been closed, the kernel drops what it has yet to deliver.
void Connection::linger(Time deadline) {
  if (!socket_) return;
  const int socket = socket_->get();
  const std::span<std::byte> buffer = shared_.read_buffer;
  for (ssize_t count = -1; count != 0 && std::chrono::steady_clock::now() < deadline;) {
    count = recv(socket, buffer.data(), buffer.size(), 0);
    if (count >= 0) continue;
    if (errno != EAGAIN || bytes_in_kernel(socket, SIOCOUTQ) <= 1) return;  // The FIN counts one.
    pollfd readable{.fd = socket, .events = POLLIN};
    poll(&readable, 1, 1);
  }
}

void Connection::stop_writing() {
  if (!socket_) return;
  outbox_.write();
  shutdown(socket_->get(), SHUT_WR);
}

// The kernel would give up only after 15 minutes.
void Connection::check_for_stall() {
  const std::chrono::seconds limit = shared_.options.silence_limit;
  if (socket_ && limit > 0s && has_stalled(socket_->get(), limit))
    lose("what is sent goes unacknowledged");
}

std::string Connection::local_address() const {
  return socket_ ? local_address_of(socket_->get()).host : "";
}

}  // namespace troupe::tcp
