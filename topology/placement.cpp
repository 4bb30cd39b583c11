#include "topology/placement.h"

#include <algorithm>

namespace troupe {
namespace {

// Gives `width` neighbouring cores to each of `count` ranks, starting again when they run out. With
// no width, the cores are shared out equally.
std::vector<CpuSet> share_out(const std::vector<CpuSet>& cores, std::size_t count,
                              std::size_t width) {
  std::vector<CpuSet> shares(count);
  for (std::size_t rank = 0; rank < count; ++rank) {
    // Spare cores fall between equal shares, which spreads ranks evenly over the packages.
    const std::size_t first = width > 0 ? rank * width : rank * cores.size() / count;
    const std::size_t end =
        first + std::max<std::size_t>(width > 0 ? width : cores.size() / count, 1);
    for (std::size_t core = first; core < end; ++core)
      shares[rank].merge(CpuSet(cores[core % cores.size()]));
  }
  return shares;
}

CpuSet widened(const CpuSet& share, const std::vector<CpuSet>& parts) {
  CpuSet cpus;
  for (const CpuSet& part : parts) {
    if (part.contains(*share.begin())) cpus = part;
  }
  return cpus;
}

}  // namespace

int usable_core_count(const std::vector<CpuSet>& cores, std::optional<int> quota) {
  const int count = std::max(static_cast<int>(cores.size()), 1);
  return std::min(count, quota.value_or(count));
}

std::vector<CpuSet> place_ranks(const Topology& topology, const CpuSet& allowed,
                                std::optional<int> quota, int rank_count, const Binding& binding) {
  std::vector<CpuSet> placed(static_cast<std::size_t>(rank_count));
  const std::vector<CpuSet> cores = topology.parts(Unit::core, allowed);
  const bool is_asked_for = binding.unit || binding.cores_each > 0;
  const bool is_crowded = rank_count > usable_core_count(cores, quota);
  if (binding.is_off || (is_crowded && !is_asked_for)) return placed;

  const std::vector<CpuSet> regions =
      binding.ranks_per_region > 0 ? topology.parts(binding.region, allowed) : std::vector{allowed};
  std::vector<std::vector<std::size_t>> residents(regions.size());
  const auto run = static_cast<std::size_t>(std::max(binding.ranks_per_region, 1));
  for (std::size_t rank = 0; rank < placed.size(); ++rank)
    residents[rank / run % regions.size()].push_back(rank);

  const Unit grain = binding.unit == Unit::cpu ? Unit::cpu : Unit::core;
  const bool is_wide = binding.unit > Unit::core;
  const int width = std::max(binding.cores_each, binding.unit == grain ? 1 : 0);
  const std::vector<CpuSet> wholes = is_wide ? topology.parts(*binding.unit, allowed) : cores;
  for (std::size_t region = 0; region < regions.size(); ++region) {
    const std::vector<CpuSet> shares =
        share_out(topology.parts(grain, regions[region]), residents[region].size(),
                  static_cast<std::size_t>(width));
    for (std::size_t index = 0; index < shares.size(); ++index)
      placed[residents[region][index]] = is_wide ? widened(shares[index], wholes) : shares[index];
  }
  return placed;
}

}  // namespace troupe
