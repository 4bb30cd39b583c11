// The options of `mpirun --ray`.
#pragma once

#include <optional>
#include <string>

#include "launcher/job.h"
#include "launcher/mapping.h"

namespace troupe::launcher {

// What the user has asked of a Ray cluster, beyond the job's ranks and GPUs.
struct RayRequest {
  std::optional<double> cpus_per_rank;
  std::optional<bool> spreads;
  std::optional<double> seconds_to_wait;
  std::optional<int> broker;  // The broker's socket, if the broker started mpirun.

  bool operator==(const RayRequest&) const = default;
};

// Fills in what the other options imply, and throws if they say what only Ray can decide.
void adapt_to_ray(RayRequest& request, Job& job, const Mapping& mapping);

// The location of each rank, given each node's number of slots. There is one slot for each rank.
std::vector<RankLocation> locate_ranks(const Mapping& mapping, std::vector<int> slots);

}  // namespace troupe::launcher
