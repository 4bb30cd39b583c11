// Each collective as NCCL would do it.
#pragma once

#include <optional>
#include <vector>

#include "collectives/collectives.h"
#include "collectives/device/ballot.h"
#include "collectives/device/segments.h"
#include "device/nccl.h"

namespace troupe::collectives {

struct Plan {
  std::string_view name;
  // One group. The buffers may be of any kind, as it has yet to be decided whether NCCL gets them.
  std::vector<device::Instruction> instructions;
  Objection objection = Objection::none;  // Whatever the buffers.
  // A copy that follows.
  Buffer leftover;
  Buffer leftover_place;

  // For a reduction that can be staged in segments: its one instruction, on the host.
  OnHost on_host;
  std::size_t unit = 1;

  std::vector<Buffer> buffers() const;
  // The most that this rank sends, or receives.
  std::size_t bytes() const;
  // This rank's share of a balance that is zero if the ranks' plans fit together.
  std::uint64_t balance(const Team& team) const;
};

namespace plans {

using Arithmetic = std::optional<device::Arithmetic>;  // Nothing for the program's own operation.

Plan broadcast(const Buffer& data, int root);
Plan allgather(const Buffer& own, const Buffer& all);
// With no root, an allreduce.
Plan reduce(const Buffer& input, const Buffer& output, Arithmetic arithmetic,
            std::optional<int> root);
Plan reduce_scatter(const Blocks& input, const Buffer& output, Arithmetic arithmetic, int rank,
                    int size);
// Any collective that only moves blocks.
Plan exchange(std::string_view name, const Pattern& pattern, int rank);

}  // namespace plans
}  // namespace troupe::collectives
