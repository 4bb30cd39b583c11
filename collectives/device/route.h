// The way that a collective on device buffers goes. All that is passed by reference outlives the
// task.
#pragma once

#include "collectives/device/plan.h"
#include "collectives/device/router.h"

namespace troupe::collectives {

// A communicator's means of reaching NCCL.
struct Access {
  Router& router;
  const Communicator& communicator;
  Cliques& cliques;
};

using Start = std::function<Task(const Team&)>;

// Whether a large collective must begin with a vote, even on a rank that has only host memory. NCCL
// needs a GPU on every rank, so the first can answer for all, and nobody else's card is fetched.
inline bool needs_vote(const Communicator& communicator) {
  return communicator.engine().card_of(communicator.group().peer(0)).may_use_nccl;
}

// Follows the plan if all ranks can, and otherwise runs `on_host`. With a stream, the task is done
// once NCCL has put the work on it; or else it waits for the stream, and does the work.
Task route_collective(Team team, Access access, const Plan& plan, const Start& on_host,
                      std::optional<device::Stream> stream);

}  // namespace troupe::collectives
