#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <optional>
#include <span>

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
  void change(int socket, std::uint32_t events);
  // Closing it is not enough if a forked child holds a copy.
  void remove(int socket);
  // Does not wait.
  std::optional<int> next_ready();
  // The same for several, in one system call. Returns the part of `events` that it has filled.
  std::span<epoll_event> ready(std::span<epoll_event> events);

 private:
  Descriptor epoll_;
};

}  // namespace troupe
