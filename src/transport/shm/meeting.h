// How two processes on one node first meet. The writer of a ring connects to the reader's abstract
// Unix socket and leaves a greeting with the shared memory attached. It needs no answer, so a first
// send does not wait for its receiver. The connection then serves as both ends' doorbell.
#pragma once

#include <cstdint>
#include <optional>

#include "base/system.h"

namespace troupe::shm {

struct Greeting {
  std::uint64_t writer_name;
  std::uint64_t reader_secret;
};

struct Visit {
  Greeting greeting;
  Descriptor ring;
  Descriptor slots;
};

Descriptor listen_as(std::uint64_t identity);
bool is_listening(std::uint64_t identity);

// Empty if the kernel's queues are full for now. Nothing if nobody listens.
std::optional<Descriptor> greet(std::uint64_t identity, const Greeting& greeting,
                                const Descriptor& ring, const Descriptor& slots);

// The next connection from a process of this user; empty if there is none.
Descriptor accept_visitor(const Descriptor& listener);

// Empty if the visitor said something else. Call it when the connection is readable.
std::optional<Visit> read_greeting(const Descriptor& connection);

}  // namespace troupe::shm
