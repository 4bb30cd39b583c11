// The collectives as building blocks, for algorithms and for the library's own needs. A call that
// the program makes comes through operation.h first. Each function chooses an algorithm and starts
// it. The caller keeps the buffers and the team's communicator alive until the task is done.
#pragma once

#include <vector>

#include "collectives/blocking.h"
#include "collectives/blocks.h"
#include "collectives/choose.h"
#include "collectives/team.h"

namespace troupe::collectives {

Task barrier(const Team& team);
Task broadcast(const Team& team, const Buffer& data, int root);

// The input may be the output. On a rank other than the root, the output of `reduce` is either
// empty or working space.
Task reduce(const Team& team, const Buffer& input, const Buffer& output, const Reduction& reduction,
            int root);
Task allreduce(const Team& team, const Buffer& input, const Buffer& output,
               const Reduction& reduction);

// `own` may be this rank's block of `all`. In `gather` and `scatter` only the root has a buffer
// behind `all`.
Task gather(const Team& team, const Buffer& own, const Blocks& all, int root);
Task scatter(const Team& team, const Blocks& all, const Buffer& own, int root);
Task allgather(const Team& team, const Buffer& own, const Blocks& all);
// The two may be the same.
Task alltoall(const Team& team, const Blocks& outgoing, const Blocks& incoming);

// Each rank ends with its block of the reduction of `input`. The output may overlap the input.
Task reduce_scatter(const Team& team, const Blocks& input, const Buffer& output,
                    const Reduction& reduction);
// The reduction of the inputs of the ranks up to this one. An exclusive scan leaves this rank's
// out, and writes nothing on rank 0.
Task scan(const Team& team, const Buffer& input, const Buffer& output, const Reduction& reduction,
          bool is_exclusive);

// Any pattern of messages, for calls in which only the two ends of each know its size. Messages
// between one pair match in the order listed. In place, all that is sent is copied first.
struct Pattern {
  std::vector<Send> sends;
  std::vector<Receive> receives;
  bool is_in_place = false;
};
// The sends start in order from the one at index `first`, wrapping round.
Task exchange(Team team, const Pattern& pattern, std::size_t first = 0);
// The v and w forms of a gather, a scatter and an alltoall, whose blocks are listed in rank order.
Task exchange_pairwise(const Team& team, Collective collective, const Pattern& pattern);

}  // namespace troupe::collectives
