#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/system.h"
#include "topology/network.h"

namespace troupe::tcp {

struct Options {
  std::vector<Interface> interfaces;  // Where it listens, the likeliest to be reached first.
  // It listens at the first of these ports that is free. Zero lets the kernel choose.
  std::uint16_t first_port = 0;
  std::uint16_t last_port = 0;
  // Connections outlast any outage that is shorter. Zero for no limit.
  std::chrono::seconds silence_limit{};
  std::string congestion_control;  // The kernel's name for it. Empty for the host's default.

  // Sets them on a new socket. A listener passes them on to what it accepts.
  void tune(int socket) const;
  PrivateDescriptor listen() const;
};

// For TROUPE_TCP_CONGESTION, which is "auto" or the kernel's name for an algorithm. Throws if this
// process may not use that.
std::string choose_congestion_control(const std::string& setting);

}  // namespace troupe::tcp
