// A collective as a list of NCCL calls. Private to this folder.
#pragma once

#include <vector>

#include "collectives/nccl/route_vote.h"
#include "collectives/operation.h"
#include "device/nccl.h"

namespace troupe::collectives {

struct Plan {
  // One NCCL group. The buffers may be of any kind, since the ranks have yet to vote.
  std::vector<device::Instruction> instructions;
  FallbackReason fallback = FallbackReason::none;  // If NCCL cannot serve, whatever the buffers.
  // A copy within this rank, which follows the instructions.
  Buffer local_from;
  Buffer local_to;

  std::vector<Buffer> buffers() const;
  // The most that this rank sends, or receives.
  std::size_t bytes() const;
  // This rank's term of a balance that is zero if the ranks' plans fit together.
  std::uint64_t balance(const Team& team) const;
};

Plan plan_for(const Team& team, const Operation& operation);

}  // namespace troupe::collectives
