// What goes over a connection of the TCP transport: a Hello from the caller, a Welcome from the
// process that it has called, and after those any number of frames each way.
#pragma once

#include <cstddef>
#include <cstdint>

#include "transport/transport.h"

namespace troupe::tcp {

struct Hello {
  std::uint64_t secret = 0;  // From the card of the process that is called.
  std::uint64_t name = 0;    // The caller's, as Peers::find takes it.
  std::uint64_t identity = 0;
  std::uint64_t call = 0;  // Counts the caller's calls to this process, from 1.
};

struct Welcome {
  std::uint64_t identity = 0;
  std::uint64_t latest_call = 0;  // Its sender has given up all of its own calls up to this one.
};

enum class FrameKind : std::uint64_t {  // NOLINT(performance-enum-size): payloads stay aligned.
  message,
  bulk,     // See StreamTransport::send_bulk.
  goodbye,  // The last frame in its direction.
};

// The payload follows, and `header.bytes` is its size.
struct FrameHeader {
  Header header;
  FrameKind kind = FrameKind::message;
};

inline constexpr std::size_t most_message_bytes = 64 << 10;

}  // namespace troupe::tcp
