// Comparing groups, for MPI_Group_compare and MPI_Comm_compare.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <unordered_map>

#include "engine/group.h"

namespace troupe::mpi {

inline std::unordered_map<PeerId, int> ranks_by_peer(const Group& group) {
  std::unordered_map<PeerId, int> ranks;
  for (int rank = 0; rank < group.size(); ++rank) ranks[group.peer(rank)] = rank;
  return ranks;
}

inline bool is_subset(const Group& part, const Group& whole) {
  return std::ranges::all_of(
      part.peers(), [ranks = ranks_by_peer(whole)](PeerId peer) { return ranks.contains(peer); });
}

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
inline int compare(const Group& first, const Group& second) {
  if (first.peers() == second.peers()) return MPI_IDENT;
  return first.size() == second.size() && is_subset(first, second) ? MPI_SIMILAR : MPI_UNEQUAL;
}

}  // namespace troupe::mpi
