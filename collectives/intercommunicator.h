// Collectives between the two groups of an intercommunicator. Each group does its own part as an
// ordinary collective, and its rank 0 deals with the other group. The root of a rooted call only
// sends or receives, and gathers and scatters are plain exchanges, so neither is here.
#pragma once

#include "collectives/collectives.h"

namespace troupe::collectives::inter {

Task barrier(Team team);

// For the group that does not have the root.
Task broadcast(Team team, Buffer data, int remote_root);
Task reduce(Team team, Input input, Reduction reduction, int remote_root);

// Each group gets the reduction of the other's inputs.
Task allreduce(Team team, Input input, Output output, Reduction reduction);
Task reduce_scatter(Team team, Blocks input, Output output, Reduction reduction);

}  // namespace troupe::collectives::inter
