#pragma once

#include "topology/topology.h"

namespace troupe::testing {

// Two packages of eight cores, CPUs 0-7 and 8-15. Each has two PCI switches, and each switch holds
// two GPUs and a verbs card. Switch N has the buses from 0x10 * (N + 1), and the card mlx5_N.
Topology gpu_node();

}  // namespace troupe::testing
