// How the ranks of a transfer agree on whether NCCL carries it.
#pragma once

#include <string>

#include "collectives/nccl/fallback_reason.h"
#include "collectives/team.h"

namespace troupe::collectives {

// One rank's vote, or the sum of several. A *balance* is a checksum to which each rank adds a term,
// and which comes to zero only if the ranks agree.
struct RouteVote {
  std::uint64_t device_set = 0;  // A hash of which GPU each rank uses.
  std::uint64_t call_balance = 0;
  std::uint64_t most_bytes = 0;
  std::uint64_t fewest_bytes = 0;
  std::uint32_t version_balance = 0;
  int vetoing_rank = 0;  // The world rank that gave the reason.
  FallbackReason fallback = FallbackReason::none;
  bool has_device_memory = false;

  bool is_for_nccl() const { return fallback == FallbackReason::none; }
  void veto(FallbackReason reason, int rank = 0);
  // The reason in words, to follow "because".
  std::string reason() const;
};

// A rank's share of a balance that is zero if every rank has the same `value`.
std::uint64_t share_of_balance(std::uint64_t value, const Team& team);

// Replaces the vote with the sum of everyone's.
Task sum_votes(Team team, RouteVote& vote);

}  // namespace troupe::collectives
