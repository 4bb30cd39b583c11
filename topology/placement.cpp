#include "topology/placement.h"

#include <algorithm>

namespace troupe {

int usable_core_count(const std::vector<CpuSet>& cores, std::optional<int> quota) {
  const int count = std::max(static_cast<int>(cores.size()), 1);
  return std::min(count, quota.value_or(count));
}

std::vector<CpuSet> place_ranks(const std::vector<CpuSet>& cores, std::optional<int> quota,
                                int rank_count) {
  std::vector<CpuSet> shares(static_cast<std::size_t>(rank_count));
  if (rank_count > usable_core_count(cores, quota)) return shares;
  const std::size_t cores_each = cores.size() / shares.size();
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    // Spare cores fall between the shares, which spreads ranks evenly over the packages.
    const std::size_t first = rank * cores.size() / shares.size();
    for (std::size_t core = first; core < first + cores_each; ++core) {
      shares[rank].insert(cores[core].begin(), cores[core].end());
    }
  }
  return shares;
}

}  // namespace troupe
