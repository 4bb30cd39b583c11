// The collectives of a team that has an area, with the parameters of collectives.h. Large data
// goes through the area a *piece* at a time, so that it is read while it is still in cache.
#pragma once

#include "collectives/collectives.h"

namespace troupe::collectives {

Task shared_barrier(Team team);
Task shared_broadcast(Team team, Buffer data, int root);
Task shared_gather(Team team, Buffer own, Blocks all, int root);
Task shared_scatter(Team team, Blocks all, Buffer own, int root);
Task shared_allgather(Team team, Buffer own, Blocks all);
Task shared_alltoall(Team team, Blocks outgoing, Blocks incoming);

// The sends are in rank order, at most one to a rank, and so are the receives.
Task shared_exchange(Team team, const Pattern& pattern);

Task shared_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root);
Task shared_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task sliced_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root);
Task sliced_allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task shared_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction);
Task shared_scan(Team team, Buffer input, Buffer output, Reduction reduction, bool is_exclusive);

}  // namespace troupe::collectives
