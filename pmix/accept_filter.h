// Filters the connections to the PMIx server's port on loopback, which any user of the host can
// reach. The library reads a new client's handshake on its only thread, with no time-out and
// without checking the lengths in it. So it is given only connections whose handshake holds the
// job's name, which is random and known to the ranks alone.
#pragma once

#include <sys/socket.h>

#include <string>

namespace troupe::pmix {

// Call it before the server starts.
void accept_only(const std::string& job);

// PMIx has no hook for this, so the program that hosts the server defines `listen` and `accept` as
// these. They leave all but TCP sockets alone.
int listen_for_clients(int listener, int backlog) noexcept;
int accept_client(int listener, sockaddr* address, socklen_t* address_bytes) noexcept;

}  // namespace troupe::pmix
