// The packets between the head and the Ray broker. python/troupe/ray/_control.py lists them.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/system.h"

namespace troupe::launcher {

inline constexpr std::size_t most_packet_bytes = 128 << 10;

struct Packet {
  std::vector<std::string> fields;  // None at the end of the stream.
  Descriptor descriptor;
};

// Two connected sockets for packets.
std::array<Descriptor, 2> packet_sockets();
// If the broker has gone, receiving will say so.
void send_packet(const Descriptor& socket, const Packet& packet);
// Never blocks.
std::optional<Packet> receive_packet(const Descriptor& socket);

}  // namespace troupe::launcher
