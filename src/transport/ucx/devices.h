// Which of this host's network devices UCX is offered.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/network.h"

namespace troupe::ucx {

struct Devices {
  std::vector<std::string> verbs_ports;
  std::vector<Interface> interfaces;  // For TCP.

  // The active verbs ports, of the `nearest` cards if they have any, and the interfaces that may
  // lead to the peers. If every peer is on this host, that is only loopback.
  static Devices find(const std::vector<std::string>& nearest, bool peers_are_on_this_host);

  // As UCX_NET_DEVICES takes them.
  std::string names() const;
};

// Those of `ports` that are on one of `cards`; or all of them, if none is.
std::vector<std::string> ports_on(const std::vector<std::string>& cards,
                                  std::vector<std::string> ports);

// Verbs must lock every buffer in memory. Raises this process's limit on that as far as it may, and
// says what is wrong if that is too little.
std::optional<std::string> make_room_for_locked_memory();

}  // namespace troupe::ucx
