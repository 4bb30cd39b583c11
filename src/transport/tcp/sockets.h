// TCP sockets, by numeric addresses of either family. No name is ever looked up.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace troupe::tcp {

struct Address {
  std::string host;  // Such as "10.0.0.1" or "fd00::1".
  std::uint16_t port = 0;
};

bool is_numeric_host(const std::string& host);

// Sets the options that a socket needs before it listens or connects.
using Tuner = std::function<void(int socket)>;

// These two return a non-blocking socket, which the caller owns. Each returns -1, with errno set,
// if the address is at fault, and throws if this process has no room for a socket.

// The host "::" stands for every address of both families, and port 0 for any port.
int listen_at(const Address& address, const Tuner& tune = {});
// Does not wait for the connection to be made.
int start_connecting(const Address& address, const Tuner& tune = {});

Address local_address_of(int socket);
Address remote_address_of(int socket);

// Whether the kernel has been retransmitting for longer than `limit`, and its latest attempt is
// unacknowledged too. An outage shorter than the limit would have ended before that attempt.
bool has_stalled(int socket, std::chrono::seconds limit);

}  // namespace troupe::tcp
