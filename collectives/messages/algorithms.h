// The algorithms behind collectives.h, with the same parameters. Costs in their files are for p
// ranks and n bytes, where a message of n bytes takes latency + n / bandwidth.
#pragma once

#include "collectives/collectives.h"

namespace troupe::collectives {

Task dissemination_barrier(Team team);
Task doubling_barrier(Team team);
Task hierarchical_barrier(Team team);

Task tree_broadcast(Team team, Buffer data, int root);
Task scatter_allgather_broadcast(Team team, Buffer data, int root);
Task hierarchical_broadcast(Team team, Buffer data, int root);
Task lanes_broadcast(Team team, Buffer data, int root);

Task tree_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root);
Task halving_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root);
Task hierarchical_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root);
Task lanes_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root);

Task doubling_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task halving_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task ring_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task hierarchical_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task lanes_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);

// The part of a rank that is not active in a hypercube: its mate reduces for it.
Task allreduce_through(Team team, int mate, Buffer input, Buffer output);

Task direct_gather(Team team, Buffer own, Blocks all, int root);
Task tree_gather(Team team, Buffer own, Blocks all, int root);
Task hierarchical_gather(Team team, Buffer own, Blocks all, int root);

Task direct_scatter(Team team, Blocks all, Buffer own, int root);
Task tree_scatter(Team team, Blocks all, Buffer own, int root);
Task hierarchical_scatter(Team team, Blocks all, Buffer own, int root);

Task dissemination_allgather(Team team, Buffer own, Blocks all);
Task doubling_allgather(Team team, Buffer own, Blocks all);
Task ring_allgather(Team team, Buffer own, Blocks all);
Task hierarchical_allgather(Team team, Buffer own, Blocks all);
Task lanes_allgather(Team team, Buffer own, Blocks all);

Task direct_alltoall(Team team, Blocks outgoing, Blocks incoming);
Task dissemination_alltoall(Team team, Blocks outgoing, Blocks incoming);
Task node_pairs_alltoall(Team team, Blocks outgoing, Blocks incoming);

Task whole_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction);
Task halving_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction);
Task ring_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction);
Task lanes_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction);

Task prefix_doubling_scan(Team team, Buffer input, Buffer output, Reduction reduction,
                          bool is_exclusive);
Task lanes_scan(Team team, Buffer input, Buffer output, Reduction reduction, bool is_exclusive);

}  // namespace troupe::collectives
