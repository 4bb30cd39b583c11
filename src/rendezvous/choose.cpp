#include "rendezvous/choose.h"

#include <array>

namespace troupe::rendezvous {

const ProtocolFacts& facts_of(ProtocolId protocol) {
  static constexpr std::array<ProtocolFacts, protocol_count> all{{
      {"local copy", "one copy"},
      {"buffered eager", "two copies that overlap, and no round trip"},
      {"single copy", "one copy, which both ends share if both buffers can be mapped"},
      {"two copies",
       "a round trip, and two copies that overlap; while the sender is away, as the next"},
      {"cross-memory attach", "one copy by the receiver's kernel, which pins each page"},
      {"zero copy", "a round trip, or two above 1 MiB, and no copy but the network's own"},
      {"pipeline", "a round trip, and a copy at each end that overlaps the network"},
      {"device", "a vote, and then NCCL, or copies through pinned memory that overlap"},
      {"streaming", "no wait for a round trip, and no copy but the kernel's own"},
  }};
  return all.at(static_cast<std::size_t>(protocol));
}

}  // namespace troupe::rendezvous
