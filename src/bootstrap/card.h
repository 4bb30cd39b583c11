#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "topology/cpus.h"
#include "topology/place.h"

namespace troupe {

// How to reach a process. A world is a list of cards.
struct Card {
  std::uint64_t identity = 0;  // Random. Names the process's socket on its node.
  std::uint64_t secret = 0;    // Random. A peer that connects must show it.
  Place place;
  bool has_membarrier = false;
  CpuSet cpus;
  std::string network_address;  // UCX's; empty in a world of one node.

  std::string encode() const;
  // Throws if the bytes are not a card of this version.
  static Card decode(std::string_view bytes);
};

}  // namespace troupe
