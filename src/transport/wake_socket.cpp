#include "transport/wake_socket.h"

#include <fmt/core.h>
#include <netdb.h>
#include <poll.h>

#include "base/hash.h"
#include "transport/detector/sockets.h"
#include "transport/local_sockets.h"

namespace troupe {
namespace {

constexpr int datagram_type = SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

// Not the secret itself, since one of a card's addresses may lead to some other host.
std::uint64_t wake_password(const Card& card) {
  return hash_together(card.secret, card.identity) ^ card.secret;
}

// Returns a socket for each of the card's addresses at which `call`, bind or connect, succeeds.
std::vector<PrivateDescriptor> datagram_sockets(const Card& card, decltype(connect) call) {
  std::vector<PrivateDescriptor> sockets;
  const auto add = [&](int family, const auto& place) {
    PrivateDescriptor made([&] { return socket(family, datagram_type, 0); });
    if (*made && place(*made) == 0) sockets.push_back(std::move(made));
  };
  add(AF_UNIX, [&](const Descriptor& socket) {
    const std::string name = fmt::format("troupe-wake-{:016x}", card.identity);
    return call == bind ? bind_locally(name, socket, uses_socket_folder())
                        : connect_locally(name, socket);
  });
  for (const auto& [host, port] : detector::addresses_in(card)) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
    addrinfo* address = nullptr;
    if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &address) != 0) continue;
    add(address->ai_family, [&](const Descriptor& socket) {
      return call(socket.get(), address->ai_addr, address->ai_addrlen);
    });
    freeaddrinfo(address);
  }
  return sockets;
}

}  // namespace

WakeSocket::WakeSocket(const Card& own_card)
    : password_(wake_password(own_card)), sockets_(datagram_sockets(own_card, bind)) {}

WakeSocket::~WakeSocket() {
  for (const PrivateDescriptor& socket : sockets_) remove_socket_file(*socket);
}

void WakeSocket::wake(const Card& card) {
  const std::uint64_t password = wake_password(card);
  for (const PrivateDescriptor& socket : datagram_sockets(card, connect))
    send(socket.get(), &password, sizeof password, MSG_NOSIGNAL);
}

bool WakeSocket::wait(const Doorbell& stop) const {
  std::vector<pollfd> descriptors{{.fd = stop.descriptor(), .events = POLLIN}};
  for (const PrivateDescriptor& socket : sockets_)
    descriptors.push_back({.fd = socket.get(), .events = POLLIN});
  for (bool is_called = false; !is_called;) {
    poll(descriptors.data(), descriptors.size(), -1);
    // A program may close descriptors that are not its own.
    if (descriptors.front().revents != 0 || descriptors.back().revents == POLLNVAL) return false;
    for (const PrivateDescriptor& socket : sockets_) {
      for (std::uint64_t word = 0; recv(socket.get(), &word, sizeof word, 0) >= 0;)
        is_called |= word == password_;
    }
  }
  return true;
}

}  // namespace troupe
