// Dividing a host's CPUs and GPUs among its ranks.
#pragma once

#include "launcher/job.h"

namespace troupe::launcher {

Capacity capacity_of(const Topology& topology);

// What one rank gets of its host.
struct RankResources {
  CpuSet cpus;       // If empty, it is not bound.
  std::string gpus;  // For CUDA_VISIBLE_DEVICES, if they are handed out.
};

// For the job's `rank_count` ranks on this host, whose environment is given. Throws if there are
// too few GPUs.
std::vector<RankResources> divide_host(const Topology& topology, const Job& job, int rank_count,
                                       const Environment& environment);

}  // namespace troupe::launcher
