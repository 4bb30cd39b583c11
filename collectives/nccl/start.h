// The back end that hands a collective to NCCL.
#pragma once

#include "collectives/nccl/backend.h"
#include "collectives/operation.h"

namespace troupe::collectives {

// Whether a large collective must begin with a vote, even on a rank that has only host memory. NCCL
// needs a GPU on every rank, so the first can answer for all, and nobody else's card is fetched.
inline bool needs_vote(const Communicator& communicator) {
  return communicator.partner(0).card().may_use_nccl;
}

// Uses NCCL if every rank's buffers suit it, and otherwise stages the data and sends messages. With
// a stream, the task is done once NCCL has put the work on it; a staged call waits for the stream.
Task start_nccl(Team team, Resources resources, const Operation& operation);

}  // namespace troupe::collectives
