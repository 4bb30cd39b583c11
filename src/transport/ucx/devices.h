// Which of this host's network devices UCX is offered.
#pragma once

#include <string>
#include <vector>

#include "topology/network.h"

namespace troupe::ucx {

struct Devices {
  std::vector<std::string> verbs_ports;  // Such as "mlx5_0:1".
  std::vector<Interface> interfaces;     // For TCP, the likeliest to lead to other hosts first.

  // The best verbs ports, and the addresses at which peers may look for this process. If every peer
  // is on this host, that is only loopback.
  static Devices find(const std::vector<std::string>& nearest_cards, bool peers_are_on_this_host);

  // As UCX_NET_DEVICES takes them.
  std::string names() const;
};

// InfiniBand before Ethernet; then, in each fabric, the fastest; and only then the nearest. So all
// ranks of a host, wherever their CPUs are, use the same fabrics.
std::vector<std::string> best_verbs_ports(std::vector<VerbsPort> ports,
                                          const std::vector<std::string>& nearest_cards);

}  // namespace troupe::ucx
