// The description of a job that the head sends to each agent.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "launcher/environment.h"
#include "pmix/server.h"
#include "topology/placement.h"

namespace troupe::launcher {

struct Program {
  std::vector<std::string> command;
  std::string folder;    // To run in.
  Environment settings;  // Those of the command line, which override the job's environment.
  std::string copy;      // The path of the executable's copy, on a node that it was shipped to.

  auto fields() { return std::tie(command, folder, settings, copy); }
};

using RankLocation = pmix::Server::RankLocation;

// All that an agent needs to start its ranks.
struct Job {
  static constexpr int most_ranks = 4096;

  std::uint64_t identity = 0;
  std::vector<Program> programs;
  std::vector<RankLocation> locations;  // By rank.
  Environment environment;
  Binding binding;
  int gpus_per_rank = 0;  // With none, every rank sees them all.
  bool reports_bindings = false;
  bool has_mpich_abi = false;
  bool is_on_ray = false;
  bool is_tolerant = false;  // Whether the job goes on when a rank dies.
  bool is_spawned = false;
  Universe universe;  // Each agent adds its socket.
  // The GPUs that Ray reserved for each rank on the agent's node.
  std::vector<std::string> reserved_gpus;

  auto fields() {
    return std::tie(identity, programs, locations, environment, binding, gpus_per_rank,
                    reports_bindings, has_mpich_abi, is_on_ray, is_tolerant, is_spawned, universe,
                    reserved_gpus);
  }
};

// What a host has to run ranks on, as its agent finds.
struct Capacity {
  int cores = 1;
  int packages = 1;
  int memories = 1;            // NUMA nodes.
  std::uint64_t identity = 0;  // The same, by whichever name the host was reached.
};

}  // namespace troupe::launcher
