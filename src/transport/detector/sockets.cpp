#include "transport/detector/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/archive.h"
#include "base/backlog.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/text.h"
#include "transport/local_sockets.h"

namespace troupe::detector {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr std::ptrdiff_t most_strangers = 16;
constexpr std::string_view what_is_refused = "a connection to this rank's failure detector";

PrivateDescriptor new_local_socket() {
  PrivateDescriptor made([] { return socket(AF_UNIX, SOCK_STREAM | socket_flags, 0); });
  check_system_call(made.get(), "create a socket");
  return made;
}

// The kernel counts from the last answer, which may be one interval older than the outage.
void give_up_after(const Descriptor& socket, std::chrono::seconds limit) {
  const auto set = [&](int level, int option, std::int64_t wanted) {
    const auto value = static_cast<int>(std::clamp<std::int64_t>(wanted, 1, INT_MAX));
    setsockopt(socket.get(), level, option, &value, sizeof value);  // A Unix socket refuses.
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (limit.count() == 0) return;
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  const std::int64_t interval = std::clamp<std::int64_t>(limit.count() / 30, 1, 600);
  set(IPPROTO_TCP, TCP_KEEPIDLE, interval);
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, (limit.count() + interval) * 1000);
}

}  // namespace

std::vector<tcp::Address> addresses_in(const Card& card) {
  std::vector<tcp::Address> addresses;
  for (const std::string& text : card.detector_addresses) {
    const std::vector<std::string> words = split(text, " ");
    if (const auto port = words.size() == 2 ? to_whole_number(words[1]) : std::nullopt)
      addresses.push_back({words[0], static_cast<std::uint16_t>(*port)});
  }
  return addresses;
}

Sockets::Sockets(Listener& listener, const Card& own_card, std::chrono::seconds silence_limit)
    : listener_(listener), silence_limit_(silence_limit), secret_(own_card.secret) {
  listen_locally(own_card, false);
}

Sockets::~Sockets() {
  for (const auto& listener : listeners_) remove_socket_file(*listener.second);
}

void Sockets::listen_locally(const Card& own_card, bool is_file) {
  PrivateDescriptor socket = new_local_socket();
  check_system_call(bind_locally(local_name(own_card), *socket, is_file), "bind a Unix socket");
  check_system_call(::listen(socket.get(), longest_backlog), "listen on a socket");
  listen(std::move(socket));
}

std::vector<std::string> Sockets::listen_on(const std::vector<Interface>& interfaces) {
  std::vector<std::string> addresses;
  for (const Interface& interface : interfaces) {
    PrivateDescriptor socket([&] { return tcp::listen_at({interface.address}); });
    if (!*socket) continue;
    addresses.push_back(
        fmt::format("{} {}", interface.address, tcp::local_address_of(socket.get()).port));
    listen(std::move(socket));
  }
  return addresses;
}

void Sockets::listen(PrivateDescriptor socket) {
  const int number = socket.get();
  set_.add(number, EPOLLIN | EPOLLET);
  listeners_.emplace(number, std::move(socket));
}

Sockets::Id Sockets::connect(const Card& card, bool is_on_this_host, std::chrono::seconds outage) {
  const Id id = ++connection_count_;
  if (!is_on_this_host) {
    connecting_.try_emplace(id, addresses_in(card), outage, &set_);
  } else if (PrivateDescriptor socket = new_local_socket();
             connect_locally(local_name(card), *socket) != 0) {
    refused_[id] = errno;
  } else if (!is_with_own_user(*socket)) {  // It has gone, and a stranger has its address.
    refused_[id] = ECONNREFUSED;
  } else {
    attach(id, std::move(socket));
  }
  archive::write(connections_[id].unsent, to_bytes(Hello{card.secret}));
  return id;
}

void Sockets::attach(Id id, PrivateDescriptor socket) {
  give_up_after(*socket, silence_limit_);
  set_.add(socket.get(), EPOLLIN | EPOLLOUT | EPOLLET);
  ids_[socket.get()] = id;
  connections_[id].socket.emplace(std::move(socket));
}

void Sockets::send(Id connection, const Frame& frame) {
  const auto found = connections_.find(connection);
  if (found == connections_.end()) return;
  archive::write(found->second.unsent, to_bytes(frame));
  flush(found->second);
}

// If the connection has broken, reading will tell. But the kernel gives the cause only once, and
// without it an outage would look like the peer's end.
void Sockets::flush(Connection& connection) {
  std::string& unsent = connection.unsent;
  if (unsent.empty() || !connection.socket) return;
  const ssize_t count =
      ::send(connection.socket->get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
  if (count > 0) unsent.erase(0, static_cast<std::size_t>(count));
  if (count < 0 && errno != EAGAIN && errno != EPIPE) connection.write_error = errno;
}

void Sockets::close(Id connection) {
  connecting_.erase(connection);
  refused_.erase(connection);
  const auto closed = connections_.extract(connection);
  if (!closed || !closed.mapped().socket) return;
  const int socket = closed.mapped().socket->get();
  ids_.erase(socket);
  // Unread data would make the kernel reset the connection, and drop what we have just sent.
  for (std::array<char, 4096> unread{}; recv(socket, unread.data(), unread.size(), 0) > 0;)
    continue;
}

void Sockets::poll() {
  while (const std::optional<int> socket = set_.next_ready()) {
    if (listeners_.contains(*socket)) accept_from(*socket);
    if (const auto found = ids_.find(*socket); found != ids_.end()) attend(found->second);
  }
  if (has_timed_work()) advance_connectors();
}

void Sockets::advance_connectors() {
  using State = tcp::Connector::State;
  for (auto& [id, connector] : connecting_) {
    const State state = connector.advance();
    if (state == State::failed) refused_[id] = connector.error_number();
    if (state != State::connected) continue;
    attach(id, connector.take_socket());
    flush(connections_.at(id));
  }
  std::erase_if(connecting_,
                [&](const auto& each) { return connections_.at(each.first).socket.has_value(); });
  for (const auto& [id, error_number] : std::map(refused_)) {
    close(id);
    listener_.on_end(id, error_number, false);
  }
}

void Sockets::accept_from(int listener) {
  for (;;) {
    PrivateDescriptor socket([&] { return accept4(listener, nullptr, nullptr, socket_flags); });
    if (!*socket && errno == ECONNABORTED) continue;
    if (!*socket && errno == EAGAIN) return;
    if (!*socket)
      return log_refusal(what_is_refused, "there is no room for it" + limit_behind(errno));
    const Id id = ++connection_count_;
    attach(id, std::move(socket));
    connections_.at(id).is_stranger = true;
    attend(id);

    const auto is_stranger = [](const auto& each) { return each.second.is_stranger; };
    if (std::ranges::count_if(connections_, is_stranger) <= most_strangers) continue;
    log_refusal(what_is_refused, "it has said nothing");
    // It may be a member that is slow to speak, and must not take this for our death.
    auto& [oldest, connection] = *std::ranges::find_if(connections_, is_stranger);
    connection.unsent = to_bytes(std::string());
    flush(connection);
    close(oldest);
  }
}

void Sockets::attend(Id id) {
  const std::optional<int> end = read_frames(id);
  if (!end) return;
  const Connection& connection = connections_.at(id);
  if (connection.is_stranger && (*end == EPROTO || !connection.received.empty()))
    log_refusal(what_is_refused, "it is not from a member of this world");
  close(id);
  listener_.on_end(id, *end, true);
}

std::optional<int> Sockets::read_frames(Id id) {
  Connection* connection = &connections_.at(id);
  std::array<char, 4096> chunk{};
  for (;;) {
    const ssize_t count = recv(connection->socket->get(), chunk.data(), chunk.size(), 0);
    if (count < 0 && errno == EAGAIN) break;
    if (count <= 0) return count == 0 ? connection->write_error : errno;
    std::string& received = connection->received;
    received.append(chunk.data(), static_cast<std::size_t>(count));
    std::string frame;
    for (std::string_view rest = received; archive::read(rest, frame); frame.clear()) {
      if (frame.empty() && !connection->is_stranger) return turned_away;
      if (!hear(id, frame)) return EPROTO;
      if (!connections_.contains(id)) return std::nullopt;  // The listener has closed it.
      rest = received.erase(0, received.size() - rest.size());
    }
    if (received.size() > most_frame_bytes) return EPROTO;
  }
  flush(*connection);
  return std::nullopt;
}

bool Sockets::hear(Id id, std::string_view bytes) {
  bool& is_stranger = connections_.at(id).is_stranger;
  if (is_stranger) {
    const std::optional<Hello> hello = from_bytes<Hello>(bytes);
    is_stranger = !hello || hello->secret != secret_;
    return !is_stranger;
  }
  const std::optional<Frame> frame = from_bytes<Frame>(bytes);
  return frame && listener_.on_frame(id, *frame);
}

}  // namespace troupe::detector
