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
  std::optional<int> carrier;  // Its socket, if it has started us.

  bool operator==(const RayRequest&) const = default;
};

// Fills in what the other options imply, and throws if they say what only Ray can decide.
void adapt_to_ray(RayRequest& request, Job& job, const Mapping& mapping);

// The seats of the mapping's ranks, on nodes that have so many slots. There is one for each rank.
std::vector<Seat> seat_ranks(const Mapping& mapping, std::vector<int> slots);

}  // namespace troupe::launcher
