#include "transport/tcp/sockets.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "base/backlog.h"
#include "base/error.h"
#include "base/listeners.h"
#include "base/system.h"
#include "base/text.h"

namespace troupe::tcp {
namespace {

// Makes a socket for the address, and returns it if `prepare` succeeds on it. Otherwise -1.
template <typename Prepare>
int open_socket(const Address& address, Prepare prepare) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found) !=
      0) {
    errno = EADDRNOTAVAIL;
    return -1;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const int made = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (made < 0 && errno == EAFNOSUPPORT) return -1;
  if (prepare(check_system_call(made, "create a socket"), *found)) return made;
  const Descriptor unwanted(made);
  return -1;
}

Address address_of(int socket, decltype(getsockname) ask) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(socket, address, &size) == 0)
    getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  // This is how a socket that listens in both families shows an IPv4 address.
  constexpr std::string_view mapped = "::ffff:";
  std::string_view text = host.data();
  if (text.starts_with(mapped)) text.remove_prefix(mapped.size());
  return {std::string(text), static_cast<std::uint16_t>(to_whole_number(port.data()).value_or(0))};
}

}  // namespace

bool is_numeric_host(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

int listen_at(const Address& address, const Tuner& tune) {
  return open_socket(address, [&](int socket, const addrinfo& where) {
    if (tune) tune(socket);
    const int yes = 1;
    // The connections of an earlier job would hold a chosen port for a minute.
    if (address.port != 0) setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    const int no = 0;
    if (where.ai_family == AF_INET6) setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    hold_back_silent_callers(socket);
    return bind(socket, where.ai_addr, where.ai_addrlen) == 0 &&
           listen(socket, longest_backlog) == 0;
  });
}

int start_connecting(const Address& address, const Tuner& tune) {
  return open_socket(address, [&](int socket, const addrinfo& where) {
    if (tune) tune(socket);
    return connect(socket, where.ai_addr, where.ai_addrlen) == 0 || errno == EINPROGRESS;
  });
}

Address local_address_of(int socket) { return address_of(socket, getsockname); }
Address remote_address_of(int socket) { return address_of(socket, getpeername); }

bool has_stalled(int socket, std::chrono::seconds limit) {
  using namespace std::chrono_literals;
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return false;
  // The kernel waits at least this long before each retransmission.
  std::chrono::milliseconds waited{};
  std::chrono::milliseconds interval = 200ms;
  for (int count = 0; count < info.tcpi_retransmits; ++count) {
    waited += interval;
    interval = std::min<std::chrono::milliseconds>(2 * interval, 120s);
  }
  constexpr auto time_to_answer = 2s;
  return waited > limit + time_to_answer &&
         std::chrono::milliseconds(info.tcpi_last_data_sent) > time_to_answer;
}

}  // namespace troupe::tcp
