// The agent: mpirun's daemon on each host, like Hydra's proxy or Open MPI's prted.
#pragma once

#include "launcher/channel.h"
#include "topology/topology.h"

namespace troupe::launcher {

// Discovered once in each process.
const Topology& topology_of_host();

// Hosts the PMIx server, starts and binds this host's ranks, and reports to the head. If the head
// or the agent's own parent goes away, it kills the ranks.
//
// The caller must have blocked SIGPIPE, SIGCHLD and the signals that end a job. If the agent dies,
// its parent must kill whatever is left.
[[noreturn]] void run_agent(Channel head);

}  // namespace troupe::launcher
