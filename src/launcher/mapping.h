// Which host each rank runs on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "launcher/hosts.h"
#include "launcher/job.h"

namespace troupe::launcher {

// So many ranks for each core, package or the like, as in `--map-by ppr`. It overrides the slots.
struct Density {
  int ranks = 0;            // Zero if not said.
  std::optional<Unit> per;  // Or else for the whole host.
};

// What the command line asks for one program. Whatever it leaves out is taken from the program
// before. If it gives neither hosts nor a density, its ranks continue in that program's slots.
struct ProgramRequest {
  int rank_count = 0;  // Zero if not said.
  std::vector<Host> hosts;
  Density density;
  // For a soft spawn: the numbers of ranks that would do, largest first. `fit` chooses among them.
  std::vector<int> choices;
};

struct Mapping {
  std::vector<ProgramRequest> program_requests;  // By program. The first has hosts.
  bool alternates_hosts = false;
  int cores_per_rank = 1;
};

// Gives each program the most ranks that keep the total within `room`, earlier programs first; but
// never fewer than it can do with. Returns the total.
int fit(Mapping& mapping, int room);

// The host of each slot that the mapping names, in the order that they are filled.
std::vector<std::string> all_slots(const Mapping& mapping,
                                   const std::map<std::string, Capacity>& capacities);

struct Assignment {
  std::vector<std::string> nodes;  // The hosts that have ranks.
  std::vector<RankLocation> locations;
};

// Ranks fill the slots in order, and wrap around when those run out. Each host gets one name, and
// this host's is "localhost". A host that is not in `capacities` is taken to be as small as
// possible, so with no capacities the result has every host that could be needed. Throws if there
// are too many ranks.
Assignment assign_ranks(const Mapping& mapping, const std::map<std::string, Capacity>& capacities);

}  // namespace troupe::launcher
