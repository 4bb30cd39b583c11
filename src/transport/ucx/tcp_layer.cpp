#include "transport/ucx/tcp_layer.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/archive.h"
#include "base/log.h"

namespace troupe::ucx {
namespace {

using namespace std::chrono_literals;

// How long to wait for a new connection's first bytes. They are usually there already, as the
// kernel defers the accept until then (TCP_DEFER_ACCEPT) unless its queue is full.
constexpr int milliseconds_to_speak = 50;

std::uint64_t inode_of(int socket) {
  struct stat facts{};
  return fstat(socket, &facts) == 0 ? facts.st_ino : 0;
}

int option_of(int socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

// Copies the options that UCX sets before it connects. Setting a buffer's size stops the kernel
// from tuning it, so only what differs from a new socket is copied.
void copy_options(int from, int to) {
  constexpr std::array<std::pair<int, int>, 8> options{{{IPPROTO_TCP, TCP_NODELAY},
                                                        {IPPROTO_TCP, TCP_KEEPIDLE},
                                                        {IPPROTO_TCP, TCP_KEEPINTVL},
                                                        {IPPROTO_TCP, TCP_KEEPCNT},
                                                        {IPPROTO_TCP, TCP_USER_TIMEOUT},
                                                        {SOL_SOCKET, SO_KEEPALIVE},
                                                        {SOL_SOCKET, SO_SNDBUF},
                                                        {SOL_SOCKET, SO_RCVBUF}}};
  const Descriptor untouched(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  for (const auto& [level, name] : options) {
    int value = option_of(from, level, name);
    if (value == option_of(untouched.get(), level, name)) continue;
    if (level == SOL_SOCKET && name != SO_KEEPALIVE) value /= 2;  // The kernel doubles a size.
    setsockopt(to, level, name, &value, sizeof value);
  }
}

// The rest of a handshake, from a caller that has shown the secret.
std::optional<Contact> read_contact(int socket, std::chrono::seconds limit) {
  const timeval timeout{.tv_sec = limit.count()};
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  std::uint16_t size = 0;
  if (recv(socket, &size, sizeof size, MSG_WAITALL) != sizeof size) return std::nullopt;
  std::string bytes(size, 0);
  if (recv(socket, bytes.data(), size, MSG_WAITALL) != size) return std::nullopt;
  return from_bytes<Contact>(bytes);
}

}  // namespace

std::vector<tcp::Address> Contact::addresses_of(Alias listener) const {
  std::vector<tcp::Address> addresses;
  for (const bool is_listeners : {true, false}) {
    for (const Interface& interface : interfaces) {
      if ((interface.name == listeners.at(listener)) == is_listeners)
        addresses.push_back({interface.address, static_cast<std::uint16_t>(listener.port)});
    }
  }
  return addresses;
}

TcpLayer::TcpLayer(std::chrono::seconds silence_limit)
    : silence_limit_(silence_limit), contact_{.secret = random_number()} {}

void TcpLayer::set_interfaces(std::vector<Interface> interfaces) {
  contact_.interfaces = std::move(interfaces);
}

int TcpLayer::listen(const std::string& interface, Alias alias) {
  const std::vector<Interface>& all = contact_.interfaces;
  const char* any = std::ranges::any_of(all, &Interface::is_ipv6) ? "::" : "0.0.0.0";
  const int listener = tcp::listen_at(
      {all.size() == 1 ? all.front().address : any, static_cast<std::uint16_t>(alias.port)});
  if (listener < 0) return -1;
  alias.port = tcp::local_address_of(listener).port;
  contact_.listeners[alias] = interface;
  const std::scoped_lock lock(mutex_);
  listeners_[listener] = alias;
  return listener;
}

void TcpLayer::keep_listeners(const std::function<bool(Alias)>& is_open) {
  std::erase_if(contact_.listeners, [&](const auto& entry) { return !is_open(entry.first); });
  const std::scoped_lock lock(mutex_);
  std::erase_if(listeners_, [&](const auto& entry) { return !is_open(entry.second); });
}

bool TcpLayer::owns_listener(int listener) const {
  const std::scoped_lock lock(mutex_);
  return listeners_.contains(listener);
}

void TcpLayer::add_peer(const Contact& peer) {
  const auto shared = std::make_shared<const Contact>(peer);
  const std::scoped_lock lock(mutex_);
  for (const auto& listener : peer.listeners) destinations_[listener.first].peer = shared;
}

bool TcpLayer::knows(Alias destination) const {
  const std::scoped_lock lock(mutex_);
  return destinations_.contains(destination);
}

tcp::Connector TcpLayer::probe(const Contact& peer) const {
  const auto first = std::ranges::min_element(peer.listeners, {}, [&](const auto& listener) {
    return std::ranges::find(peer.interfaces, listener.second, &Interface::name);
  });
  return {peer.addresses_of(first->first), time_to_connect()};
}

bool TcpLayer::connect(int socket, Alias destination) {
  std::unique_lock lock(mutex_);
  const Destination before = destinations_.at(destination);
  lock.unlock();
  const std::vector<tcp::Address> addresses = before.peer->addresses_of(destination);
  // UCX reconnects if the other end closed the last connection. That address may have led to
  // another job's listener, so try the others first.
  if (before.socket >= 0 && inode_of(before.socket) != before.inode && addresses.size() > 1)
    tcp::Connector::distrust(addresses, before.host);
  tcp::Connector connector(addresses, time_to_connect());
  if (connector.advance(24h) != tcp::Connector::State::connected) return false;

  const PrivateDescriptor made = connector.take_socket();
  copy_options(socket, made.get());
  const std::string contact = to_bytes(contact_);
  const std::string handshake = to_bytes(before.peer->secret) +
                                to_bytes(static_cast<std::uint16_t>(contact.size())) + contact;
  // It fits in the empty buffer. Should the connection have broken already, UCX will find that out.
  send(made.get(), handshake.data(), handshake.size(), MSG_NOSIGNAL);
  if (dup3(made.get(), socket, O_CLOEXEC) < 0) return false;
  add_connection(socket, *before.peer);
  lock.lock();
  destinations_[destination] = {before.peer, socket, inode_of(socket),
                                tcp::remote_address_of(socket).host};
  return true;
}

bool TcpLayer::admit(int socket) {
  pollfd event{.fd = socket, .events = POLLIN};
  poll(&event, 1, milliseconds_to_speak);
  std::uint64_t secret = 0;
  const ssize_t count = recv(socket, &secret, sizeof secret, MSG_DONTWAIT);
  if (count <= 0) return false;  // A probe; or a member that is slow to speak, and will call again.
  if (count != sizeof secret || secret != contact_.secret) {
    log_refusal("a connection to this rank's UCX port", "it is not from a member of this world");
    return false;
  }
  const std::optional<Contact> peer = read_contact(socket, time_to_connect());
  if (!peer) return false;
  add_peer(*peer);
  add_connection(socket, *peer);
  return true;
}

void TcpLayer::admit_waiting() {
  std::unique_lock lock(mutex_);
  const std::map<int, Alias> listeners = listeners_;
  lock.unlock();
  for (const auto& [listener, alias] : listeners) {
    bool has_admitted = false;
    while (Descriptor socket{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)}) {
      if (!admit(socket.get())) continue;
      const std::scoped_lock guard(mutex_);
      admitted_.emplace(listener, std::move(socket));
      has_admitted = true;
    }
    // UCX calls accept only when the listener is readable, so connect to it to make it so.
    if (has_admitted) tcp::Connector(contact_.addresses_of(alias), 0s).advance(1s);
  }
}

std::optional<int> TcpLayer::take_admitted(int listener) {
  const std::scoped_lock lock(mutex_);
  const auto admitted = admitted_.extract(listener);
  if (!admitted) return std::nullopt;
  const int socket = fcntl(admitted.mapped().get(), F_DUPFD_CLOEXEC, 0);
  if (socket < 0) return std::nullopt;
  inodes_[socket] = inode_of(socket);
  return socket;
}

void TcpLayer::add_connection(int socket, const Contact& peer) {
  const std::scoped_lock lock(mutex_);
  inodes_[socket] = inode_of(socket);
  local_hosts_[peer.secret].insert(tcp::local_address_of(socket).host);
}

std::set<std::string> TcpLayer::interfaces_to(const Contact& peer) const {
  const std::scoped_lock lock(mutex_);
  const auto hosts = local_hosts_.find(peer.secret);
  if (hosts == local_hosts_.end()) return {};
  std::set<std::string> names;
  for (const std::string& host : hosts->second) {
    const auto own = std::ranges::find(contact_.interfaces, host, &Interface::address);
    names.insert(own == contact_.interfaces.end() ? host : own->name);
  }
  return names;
}

void TcpLayer::break_stalled_connections() {
  if (silence_limit_ == 0s) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [socket, inode] : inodes_) {
    if (tcp::has_stalled(socket, silence_limit_) && inode_of(socket) == inode)
      shutdown(socket, SHUT_RDWR);
  }
}

}  // namespace troupe::ucx
