#include "transport/socket_set.h"

#include <algorithm>

#include "base/error.h"

namespace troupe {

SocketSet::SocketSet()
    : epoll_(check_system_call(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")) {}

void SocketSet::add(int socket, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = socket}};
  check_system_call(epoll_ctl(descriptor(), EPOLL_CTL_ADD, socket, &event), "watch a socket");
}

void SocketSet::change(int socket, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.fd = socket}};
  check_system_call(epoll_ctl(descriptor(), EPOLL_CTL_MOD, socket, &event), "watch a socket");
}

void SocketSet::remove(int socket) { epoll_ctl(descriptor(), EPOLL_CTL_DEL, socket, nullptr); }

std::optional<int> SocketSet::next_ready() {
  epoll_event event{};
  if (epoll_wait(descriptor(), &event, 1, 0) <= 0) return std::nullopt;
  const int ready = event.data.fd;  // A reference cannot bind to the packed member.
  return ready;
}

std::span<epoll_event> SocketSet::ready(std::span<epoll_event> events) {
  const int count = epoll_wait(descriptor(), events.data(), static_cast<int>(events.size()), 0);
  return events.first(static_cast<std::size_t>(std::max(count, 0)));
}

}  // namespace troupe
