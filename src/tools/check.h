// troupe-info --check: tests the network between every pair of nodes.
#pragma once

namespace troupe::tools {

// Run by every rank of a job. The first rank of each node measures latency and bandwidth to every
// other node, and rank 0 prints the table.
void check_cluster();

}  // namespace troupe::tools
