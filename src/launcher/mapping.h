// Which host each rank runs on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/hosts.h"
#include "launcher/job.h"

namespace troupe::launcher {

// What one program asks for.
struct Demand {
  int rank_count = 0;       // Zero if not said.
  std::vector<Host> hosts;  // If empty, it goes on where the program before it left off.
};

struct Mapping {
  enum class Per : std::uint8_t { host, package, core };

  std::vector<Demand> demands;  // By program. The first has hosts.
  bool alternates_hosts = false;
  int ranks_each = 0;  // If not zero, this many for each `per` replace a host's slots.
  Per per = Per::host;
  int cores_per_rank = 1;
};

struct Assignment {
  std::vector<std::string> nodes;  // The hosts that have ranks.
  std::vector<Seat> seats;
};

// Ranks fill the slots in order, and start again when those run out. Every name for this host
// becomes "localhost". A host that is not in `capacities` counts as the smallest there is, so with
// none given the answer has every host that could be needed. Throws if there are too many ranks.
Assignment assign_ranks(const Mapping& mapping, const std::map<std::string, Capacity>& capacities);

}  // namespace troupe::launcher
