#include "base/listeners.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <filesystem>

#include "base/text.h"

namespace troupe {

std::multimap<std::uint16_t, int> tcp_listeners() {
  std::multimap<std::uint16_t, int> listeners;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", unreadable)) {
    const int number = to_whole_number(entry.path().filename().string()).value_or(-1);
    int listens = 0;
    socklen_t size = sizeof listens;
    if (getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0)
      continue;
    sockaddr_in6 address{};  // Both families keep the port in the same place.
    size = sizeof address;
    getsockname(number, reinterpret_cast<sockaddr*>(&address), &size);
    if (address.sin6_family == AF_INET || address.sin6_family == AF_INET6)
      listeners.emplace(address.sin6_port, number);
  }
  return listeners;
}

void hold_back_silent_callers(int listener) {
  const int seconds = 3600;
  setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

}  // namespace troupe
