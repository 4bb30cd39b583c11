#include "pmix/accept_filter.h"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/limits.h"
#include "base/listeners.h"
#include "base/log.h"

namespace troupe::pmix {
namespace {

// How long to wait for a handshake. It is usually there already, as the kernel defers the accept
// until then (TCP_DEFER_ACCEPT) unless a flood has filled its queue.
constexpr int milliseconds_to_speak = 1000;

const std::string* accepted_job = nullptr;  // Never freed: the library's threads outlive main.

bool is_tcp(int socket) {
  int family = 0;
  socklen_t size = sizeof family;
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  return family == AF_INET || family == AF_INET6;
}

// A client writes its handshake in one piece.
bool names_the_job(int connection) {
  pollfd readable{.fd = connection, .events = POLLIN};
  poll(&readable, 1, milliseconds_to_speak);
  std::array<char, 4096> bytes{};
  const ssize_t count = recv(connection, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
  return count > 0 &&
         std::string_view(bytes.data(), static_cast<std::size_t>(count)).find(*accepted_job) !=
             std::string_view::npos;
}

}  // namespace

void accept_only(const std::string& job) { accepted_job = new std::string(job); }

int listen_for_clients(int listener, int backlog) noexcept {
  if (accepted_job != nullptr && is_tcp(listener)) hold_back_silent_callers(listener);
  return static_cast<int>(syscall(SYS_listen, listener, backlog));
}

int accept_client(int listener, sockaddr* address, socklen_t* address_bytes) noexcept {
  const int connection = accept4(listener, address, address_bytes, 0);
  if (const int number = errno; connection < 0) {
    if (number == EMFILE || number == ENFILE || number == ENOMEM)
      log_line("the launcher cannot accept a rank's connection" + limit_behind(number));
    errno = number;
  } else if (accepted_job != nullptr && is_tcp(listener) && !names_the_job(connection)) {
    log_refusal("a connection to the launcher's PMIx port", "it is not from a rank of this job");
    // PMIx may stop listening if accept fails, so it is given the connection after a reset.
    const sockaddr nobody{.sa_family = AF_UNSPEC};
    if (connect(connection, &nobody, sizeof nobody) != 0) {
      close(connection);
      return socket(AF_INET, SOCK_STREAM, 0);
    }
  }
  return connection;
}

}  // namespace troupe::pmix
