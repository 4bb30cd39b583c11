// Collectives between the two groups of an intercommunicator. Each group does its own part as an
// ordinary collective, and its rank 0 deals with the other group. Gathers, scatters and
// alltoalls are direct exchanges, so they are not here.
#pragma once

#include "collectives/collectives.h"

namespace troupe::collectives::inter {

Task barrier(Team team);

// For the root, which only talks to rank 0 of the other group.
Task broadcast_from_root(Team team, Buffer data);
Task reduce_to_root(Team team, Buffer output);

// For the group that does not have the root.
Task broadcast(Team team, Buffer data, int remote_root);
Task reduce(Team team, Buffer input, Reduction reduction, int remote_root);

// Each group gets the reduction of the other's inputs.
Task allreduce(Team team, Buffer input, Buffer output, Reduction reduction);
Task reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction);

}  // namespace troupe::collectives::inter
