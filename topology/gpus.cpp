#include "topology/gpus.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace troupe {

std::vector<int> nearest_gpus(const Topology& topology, const std::vector<std::string>& gpus,
                              const std::vector<CpuSet>& ranks) {
  std::vector<int> chosen;
  std::vector<int> positions(gpus.size());
  std::iota(positions.begin(), positions.end(), 0);
  chosen.reserve(ranks.size());
  for (const CpuSet& cpus : ranks) {
    chosen.push_back(std::ranges::min(positions, {}, [&](int gpu) {
      const CpuSet near = topology.cpus_near(gpus[static_cast<std::size_t>(gpu)]);
      return std::pair(std::ranges::count(chosen, gpu), common_to(near, cpus).empty());
    }));
  }
  return chosen;
}

std::vector<GpuShare> place_ranks_by_gpus(const Topology& topology, const CpuSet& allowed,
                                          const std::vector<std::string>& gpus, int gpus_each,
                                          int rank_count, const Binding& binding) {
  // Group the GPUs by the part of the machine that they are in, and otherwise keep the user's
  // order.
  std::vector<CpuSet> near;
  near.reserve(gpus.size());
  for (const std::string& gpu : gpus) near.push_back(common_to(topology.cpus_near(gpu), allowed));
  std::vector<std::size_t> order(gpus.size());
  std::iota(order.begin(), order.end(), 0);
  if (gpus_each > 1)
    std::ranges::sort(order, {}, [&](std::size_t gpu) {
      return std::pair(std::ranges::find(near, near[gpu]), gpu);
    });

  std::vector<GpuShare> shares(static_cast<std::size_t>(rank_count));
  std::map<CpuSet, std::vector<GpuShare*>> neighbours;
  for (auto next = order.begin(); GpuShare & share : shares) {
    CpuSet region;
    for (int count = 0; count < gpus_each; ++count, ++next) {
      share.gpus.push_back(static_cast<int>(*next));
      region.merge(CpuSet(near[*next]));
    }
    neighbours[region.empty() ? allowed : region].push_back(&share);
  }
  for (const auto& [region, residents] : neighbours) {
    const std::vector<CpuSet> cpus =
        place_ranks(topology, region, std::nullopt, static_cast<int>(residents.size()), binding);
    // Ranks that are too many for their region's cores still stay within it.
    for (std::size_t index = 0; index < cpus.size(); ++index)
      residents[index]->cpus = cpus[index].empty() && !binding.is_off ? region : cpus[index];
  }
  return shares;
}

}  // namespace troupe
