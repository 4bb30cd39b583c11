// The collective operations. Each chooses an algorithm and starts it. The caller keeps the buffers,
// the reduction and the team's communicator alive until the task is done.
#pragma once

#include "collectives/blocks.h"
#include "collectives/team.h"

namespace troupe::collectives {

Task barrier(const Team& team);
Task broadcast(const Team& team, const Buffer& data, int root);

// The input may be the output. On a rank other than the root, the output of `reduce` is either
// empty or working space.
Task reduce(const Team& team, Input input, Output output, const Reduction& reduction, int root);
Task allreduce(const Team& team, Input input, Output output, const Reduction& reduction);

// `own` may be this rank's block of `all`. In `gather` and `scatter` only the root has a buffer
// behind `all`.
Task gather(const Team& team, const Buffer& own, const Blocks& all, int root);
Task scatter(const Team& team, const Blocks& all, const Buffer& own, int root);
Task allgather(const Team& team, const Buffer& own, const Blocks& all);

}  // namespace troupe::collectives
