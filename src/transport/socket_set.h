#pragma once

#include <cstdint>
#include <optional>

#include "base/system.h"

namespace troupe {

// Sockets that are watched together, through one epoll descriptor.
class SocketSet {
 public:
  SocketSet();

  // Readable when one of them is ready.
  int descriptor() const { return epoll_.get(); }

  // `events` are epoll's.
  void add(int socket, std::uint32_t events);
  // Closing it is not enough if a forked child holds a copy.
  void remove(int socket);
  // Does not wait.
  std::optional<int> next_ready();

 private:
  Descriptor epoll_;
};

}  // namespace troupe
