#include "transport/tcp/options.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "transport/tcp/sockets.h"

namespace troupe::tcp {
namespace {

bool set_congestion_control(int socket, const std::string& name) {
  return setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(),
                    static_cast<socklen_t>(name.size())) == 0;
}

}  // namespace

void Options::tune(int socket) const {
  const auto set = [&](int level, int option, std::int64_t wanted) {
    const auto value = static_cast<int>(wanted);
    setsockopt(socket, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (!congestion_control.empty()) set_congestion_control(socket, congestion_control);

  // Probes keep a firewall from forgetting an idle connection. The kernel takes no more than 127,
  // and they must outlast an outage.
  constexpr std::int64_t day = 24 * 3600;
  const std::int64_t limit =
      silence_limit.count() == 0 ? day : std::min<std::int64_t>(silence_limit.count(), day);
  const std::int64_t interval = limit / 30 + 1;
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, interval);
  set(IPPROTO_TCP, TCP_KEEPCNT, limit / interval + 6);
}

PrivateDescriptor Options::listen() const {
  const char* any = std::ranges::any_of(interfaces, &Interface::is_ipv6) ? "::" : "0.0.0.0";
  const std::string host = interfaces.size() == 1 ? interfaces.front().address : any;
  for (std::uint16_t port = first_port;; ++port) {
    PrivateDescriptor listener(
        [&] { return listen_at({host, port}, [&](int socket) { tune(socket); }); });
    if (*listener) return listener;
    if (port == 0 || errno != EADDRINUSE) fail_system_call("listen for TCP connections");
    if (port >= last_port) {
      fail(ErrorClass::other,
           "every port from {} to {} on {} is in use; widen UCX_TCP_PORT_RANGE, or for an MPI port "
           "change the info key \"ip_port\"",
           first_port, last_port, host_name());
    }
  }
}

// BBR paces packets by its estimate of the bandwidth. That suits a long flow over a long way, but
// ranks send in bursts that end before the estimate is good, and then wait for each other.
std::string choose_congestion_control(const std::string& setting) {
  const Descriptor probe(
      check_system_call(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  if (setting != "auto") {
    if (set_congestion_control(probe.get(), setting)) return setting;
    fail(ErrorClass::argument,
         "TROUPE_TCP_CONGESTION is \"{}\", but must be auto or one that `sysctl "
         "net.ipv4.tcp_allowed_congestion_control` lists on {}",
         setting, host_name());
  }
  std::array<char, 32> name{};
  socklen_t size = name.size() - 1;
  getsockopt(probe.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), &size);
  if (!std::string_view(name.data()).starts_with("bbr")) return "";
  return set_congestion_control(probe.get(), "cubic") ? "cubic" : "reno";  // Anyone may use Reno.
}

}  // namespace troupe::tcp
