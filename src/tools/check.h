#pragma once

namespace troupe::tools {

// Run by every rank of a job. The first rank of each node measures its way to every other node, and
// rank 0 prints the table.
void check_cluster();

}  // namespace troupe::tools
