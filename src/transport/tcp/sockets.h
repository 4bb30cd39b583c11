// TCP sockets, by numeric addresses of either family. No name is ever looked up.
#pragma once

#include <cstdint>
#include <string>

namespace troupe::tcp {

struct Address {
  std::string host;  // Such as "10.0.0.1" or "fd00::1".
  std::uint16_t port = 0;
};

// These two return a non-blocking socket, which the caller owns. Each returns -1, with errno set,
// if the address is at fault, and throws if this process has no room for a socket.

// The host "::" stands for every address of both families, and port 0 for any port.
int listen_at(const Address& address);
// Does not wait for the connection to be made.
int start_connecting(const Address& address);

Address local_address_of(int socket);
Address remote_address_of(int socket);

}  // namespace troupe::tcp
