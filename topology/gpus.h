// Matching a node's ranks with its GPUs, which are given by their PCI addresses and named by their
// positions in that list.
#pragma once

#include "topology/placement.h"

namespace troupe {

// For ranks that have their CPUs already. Each in turn gets the nearest of the least used GPUs,
// because sharing one rules out NCCL.
std::vector<int> nearest_gpus(const Topology& topology, const std::vector<std::string>& gpus,
                              const std::vector<CpuSet>& ranks);

struct GpuShare {
  std::vector<int> gpus;
  CpuSet cpus;  // Empty leaves the rank to the scheduler.
};

// Gives each rank `gpus_each` neighbouring GPUs, of which there must be enough, and a share of the
// `allowed` CPUs that are near them.
std::vector<GpuShare> place_ranks_by_gpus(const Topology& topology, const CpuSet& allowed,
                                          const std::vector<std::string>& gpus, int gpus_each,
                                          int rank_count, const Binding& binding);

}  // namespace troupe
