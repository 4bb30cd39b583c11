// MPI_Comm_split_type by hardware: packages, caches, cores and the like.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/communicator.h"
#include "topology/topology.h"

namespace troupe {

using Parts = std::span<const Topology::Part>;

// A colour that processes share if they are confined to the same part of that kind, such as "Core"
// or "hwloc://Core". None if this process is not confined to one, or there is no such kind.
std::optional<std::uint64_t> color_of_part(const Communicator& communicator, Parts own,
                                           std::string_view kind);

// Collective. The largest kind of hardware part that the members do not all share, or null. A rank
// that stays out of the split passes no parts.
const char* largest_dividing_kind(Communicator& communicator, Parts own);

}  // namespace troupe
