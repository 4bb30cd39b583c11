// Which CPUs each of a node's ranks gets.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "topology/topology.h"

namespace troupe {

// What the user has asked for. By default every rank gets the same number of neighbouring cores, so
// that its threads have room; with more ranks than usable cores nothing is bound.
struct Binding {
  bool is_off = false;
  std::optional<Unit> unit;  // Bind each rank to all of the one of these that it falls in.
  int cores_each = 0;        // Consecutive cores for each rank, in place of an equal share.
  int ranks_per_region = 0;  // Move to the next `region` after this many ranks.
  Unit region = Unit::package;

  auto fields() { return std::tie(is_off, unit, cores_each, ranks_per_region, region); }
  bool operator==(const Binding&) const = default;
};

// How many ranks can run at once on `cores` under `quota`.
int usable_core_count(const std::vector<CpuSet>& cores, std::optional<int> quota);

// The CPUs to bind each rank to, out of `allowed`. An empty set leaves a rank to the scheduler.
std::vector<CpuSet> place_ranks(const Topology& topology, const CpuSet& allowed,
                                std::optional<int> quota, int rank_count, const Binding& binding);

}  // namespace troupe
