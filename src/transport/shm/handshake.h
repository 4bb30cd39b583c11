// How two processes on one node connect. The writer of a ring connects to the reader's abstract
// Unix socket and leaves a handshake with the shared memory attached. It needs no answer, so a
// first send does not wait for its receiver. The connection then serves as both ends' doorbell.
//
// The writer's own address has the protocol and the writer's name in it. So a stranger is told from
// a peer that has yet to speak as soon as it connects, and is never waited for.
#pragma once

#include <cstdint>
#include <optional>

#include "base/system.h"

namespace troupe::shm {

struct Handshake {
  std::uint64_t writer_name;
  std::uint64_t reader_secret;
};

struct Caller {
  Descriptor connection;
  std::uint64_t name;  // As it claims.
};

// What a writer shares, checked to be safe to map.
struct SharedFiles {
  Descriptor ring;
  Descriptor segment;
  Descriptor heap;
};

// See transport/local_sockets.h for `is_file`.
Descriptor listen_as(std::uint64_t identity, bool is_file = false);
bool is_listening(std::uint64_t identity);

// Empty if the kernel's queues are full for now. Nothing if no process of this user listens.
std::optional<Descriptor> send_handshake(std::uint64_t identity, const Handshake& handshake,
                                         const Descriptor& ring, const Descriptor& segment,
                                         const Descriptor& heap);

// Takes the next connection. Nothing, unless it is from a writer of this user and this version.
std::optional<Caller> accept_caller(const Descriptor& listener);

// Does not wait. Nothing, unless the caller has shown the secret and brought proper memory.
std::optional<SharedFiles> read_handshake(const Descriptor& connection, std::uint64_t secret);

// For other memory than a ring's. The first needs no answer, and the second does not wait for it.
// Both throw if they cannot.
void leave_memory(std::uint64_t identity, std::uint64_t secret, const Descriptor& memory);
Descriptor collect_memory(const Descriptor& listener, std::uint64_t secret, std::size_t bytes);

// Logs why a connection is turned away.
std::nullopt_t refuse(std::string_view why);

}  // namespace troupe::shm
