// Collective MPI-IO by two-phase I/O (collective buffering), which merges the ranks' small pieces
// into large reads and writes.
//
// The file is cut into *stripes*. In each *round* a few ranks, the *aggregators*, take one stripe
// each. Every rank tells an aggregator where its pieces of that stripe are, and the data goes
// straight between the rank's buffer and those places in the aggregator's. An aggregator writes
// each unbroken run with one system call, or many short ones as close_runs.h explains.
#pragma once

#include "collectives/team.h"
#include "io/independent.h"

namespace troupe::io {

// The hints cb_buffer_size and cb_nodes. The same on all ranks.
struct Striping {
  std::size_t stripe_bytes;
  int aggregator_count;
};

// Sets `moved` to the number of bytes moved. If one rank fails, all do. If any rank passes a
// `failure`, no rank moves anything.
Task transfer_collectively(const collectives::Team& team, DiskFile& file, Striping striping,
                           Portion portion, std::exception_ptr failure, std::size_t& moved);

}  // namespace troupe::io
