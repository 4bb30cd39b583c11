// Which host each rank runs on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/hosts.h"
#include "launcher/job.h"

namespace troupe::launcher {

// So many ranks for each such part of a host, in place of the host's slots.
struct Density {
  int ranks = 0;            // Zero if not said.
  std::optional<Unit> per;  // Or else for the whole host.
};

// What one program asks for. What it leaves unsaid is as for the program before it, and if that is
// both hosts and density it goes on where that one left off.
struct Demand {
  int rank_count = 0;  // Zero if not said.
  std::vector<Host> hosts;
  Density density;
};

struct Mapping {
  std::vector<Demand> demands;  // By program. The first has hosts.
  bool alternates_hosts = false;
  int cores_per_rank = 1;
};

struct Assignment {
  std::vector<std::string> nodes;  // The hosts that have ranks.
  std::vector<Seat> seats;
};

// Ranks fill the slots in order, and start again when those run out. A host has one name,
// which for this one is "localhost". A host that is not in `capacities` counts as the smallest
// there is, so with none given the answer has every host that could be needed. Throws if there are
// too many ranks.
Assignment assign_ranks(const Mapping& mapping, const std::map<std::string, Capacity>& capacities);

}  // namespace troupe::launcher
