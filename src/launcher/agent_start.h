// Getting an agent to run on a host.
#pragma once

#include <string>
#include <vector>

#include "launcher/link.h"

namespace troupe::launcher {

// The argument that makes mpirun an agent, whose channel is its standard input and output.
inline constexpr std::string_view agent_option = "--agent";

// Starts an agent on each host: directly for "localhost", by srun for a node of our Slurm
// allocation, and otherwise by ssh. If the job `shares_head` with others, the head cannot tell
// whose orphans are whose, so the local agent gets a keeper as the remote ones do.
std::vector<Link> start_agents(std::vector<std::string> hosts, bool shares_head);

// What `mpirun --agent` runs, at the far end of ssh, srun or a Ray actor.
int run_as_remote_agent();

}  // namespace troupe::launcher
