#include "runtime/dynamic/port.h"

#include <fmt/format.h>

#include <cstring>

#include "base/text.h"
#include "transport/tcp/connector.h"

namespace troupe {
namespace {

constexpr std::string_view port_prefix = "troupe:";
constexpr std::size_t secret_letters = 32;
constexpr std::size_t most_port_name_letters = 255;  // As MPICH's ABI allows.
// Both ends are waiting in MPI, so this is only for strangers and for a caller that is stopped.
constexpr std::chrono::seconds time_to_show_secret{1};
constexpr std::chrono::seconds time_to_confirm{20};

struct PortName {
  std::string secret;
  std::vector<tcp::Address> addresses;
};

std::optional<PortName> read_port_name(std::string_view text) {
  text = trimmed(text);  // It may have come through a file.
  const std::size_t number_start = port_prefix.size() + secret_letters + 1;
  const std::size_t at = text.find('@');
  if (!text.starts_with(port_prefix) || at == std::string_view::npos || at < number_start)
    return std::nullopt;
  const std::optional<int> number = to_whole_number(text.substr(number_start, at - number_start));
  if (!number || *number > UINT16_MAX) return std::nullopt;
  PortName name{std::string(text.substr(port_prefix.size(), secret_letters))};
  for (std::string& host : split(text.substr(at + 1), ",")) {
    if (!tcp::is_numeric_host(host)) return std::nullopt;
    name.addresses.push_back({std::move(host), static_cast<std::uint16_t>(*number)});
  }
  return name.addresses.empty() ? std::nullopt : std::optional(std::move(name));
}

std::optional<std::string> next_frame(FramedSocket& socket, SocketWaiter& waiter, Time deadline) {
  std::optional<std::string> frame;
  waiter.wait_until(
      [&] { return (frame = socket.receive(secret_letters)).has_value() || socket.has_ended(); },
      deadline);
  return frame;
}

}  // namespace

std::string describe_port(std::string_view name) {
  const std::optional<PortName> parts = read_port_name(name);
  if (!parts) return fmt::format("\"{}\"", printable(name));
  return fmt::format("{} at {}", parts->addresses.front().port, parts->addresses.front().host);
}

Port::Port(const tcp::Options& options)
    : listener_(options.listen()),
      secret_(fmt::format("{:016x}{:016x}", random_number(), random_number())),
      name_(fmt::format("{}{}:{}", port_prefix, secret_,
                        tcp::local_address_of(listener_->get()).port)) {
  for (char separator = '@'; const Interface& interface : options.interfaces) {
    if (name_.size() + 1 + interface.address.size() > most_port_name_letters) break;
    name_ += std::exchange(separator, ',') + interface.address;
  }
}

std::optional<FramedSocket> Port::accept(SocketWaiter& waiter,
                                         const std::function<bool()>& should_give_up) const {
  waiter.watch(listener_.value().get());
  for (;;) {
    std::optional<FramedSocket> caller;
    waiter.wait_until([&] {
      if (!listener_) fail(ErrorClass::port, "another thread has closed the port");
      PrivateDescriptor socket([&] {
        return accept4(listener_->get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      });
      if (*socket) {
        caller.emplace(std::move(socket));
      } else if (errno != EAGAIN && errno != ECONNABORTED) {
        fail_system_call("accept a connection");
      }
      return caller || should_give_up();
    });
    if (!caller || admit(*caller, waiter)) return caller;
  }
}

bool Port::admit(FramedSocket& caller, SocketWaiter& waiter) const {
  waiter.watch(caller.descriptor());
  if (next_frame(caller, waiter, waiter.now() + time_to_show_secret) != secret_) {
    log_refusal("a connection to this rank's MPI port", "it does not have the port's name");
    return false;
  }
  caller.send(std::string(port_prefix));
  return next_frame(caller, waiter, waiter.now() + time_to_confirm) == port_prefix;
}

FramedSocket call_port(std::string_view name, SocketWaiter& waiter, std::chrono::seconds timeout,
                       std::chrono::seconds silence_limit) {
  const std::optional<PortName> parts = read_port_name(name);
  if (!parts) {
    fail(ErrorClass::port,
         "the port's name is \"{}\", but must be the whole of one that Troupe's MPI_Open_port gave",
         printable(name));
  }
  const Time deadline = timeout.count() > 0 ? waiter.now() + timeout : never;
  using State = tcp::Connector::State;
  const tcp::Options options{.silence_limit = silence_limit};
  tcp::Connector connector(parts->addresses, tcp::longest_outage(silence_limit), &waiter.sockets(),
                           [&](int socket) { options.tune(socket); });
  State state = State::connecting;
  waiter.wait_until([&] { return (state = connector.advance()) != State::connecting; }, deadline);
  if (state != State::connected) {
    fail(ErrorClass::port, "cannot reach the port {}: {}; {}", describe_port(name),
         std::strerror(connector.error_number()),
         connector.error_number() == ECONNREFUSED
             ? "it has been closed, or its process has ended"
             : "check that this host can reach that address, and UCX_NET_DEVICES on the other");
  }

  FramedSocket socket(connector.take_socket());
  waiter.watch(socket.descriptor());
  socket.send(parts->secret);
  const std::optional<std::string> answer = next_frame(socket, waiter, deadline);
  if (!answer && !socket.has_ended()) {
    fail(ErrorClass::port,
         "nobody has called MPI_Comm_accept on the port {} within {} s; allow longer with the info "
         "key \"timeout\", or TROUPE_CONNECT_TIMEOUT",
         describe_port(name), timeout.count());
  }
  if (answer != port_prefix) {
    fail(ErrorClass::port,
         "the port {} has been closed, or its name is damaged or from an earlier run",
         describe_port(name));
  }
  socket.send(*answer);
  return socket;
}

}  // namespace troupe
