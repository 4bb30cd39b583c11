#pragma once

#include <optional>
#include <vector>

#include "topology/cpus.h"

namespace troupe {

// How many ranks can run at once on `cores` under `quota`.
int usable_core_count(const std::vector<CpuSet>& cores, std::optional<int> quota);

// The CPUs to bind each of a node's ranks to. Every rank gets the same number of neighbouring
// cores, so that its threads have room. With more ranks than usable cores the sets are empty:
// nothing is bound, and the scheduler balances the load.
std::vector<CpuSet> place_ranks(const std::vector<CpuSet>& cores, std::optional<int> quota,
                                int rank_count);

}  // namespace troupe
