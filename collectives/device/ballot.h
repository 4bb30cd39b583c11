// How the ranks of a transfer agree on whether NCCL carries it.
#pragma once

#include <string>

#include "collectives/team.h"

namespace troupe::collectives {

// Why NCCL does not. Of several, the first is the one to tell.
enum class Objection : std::uint8_t {
  turned_off,
  no_gpu,
  intercommunicator,
  no_such_collective,
  reproducible,
  arithmetic,
  in_place,
  host_memory,
  managed_memory,
  scattered,
  several_gpus,
  no_library,
  small,
  disagreement,
  versions,
  shared_gpu,
  busy,
  too_many_pairs,
  none,
};

// One rank's, or several added up. A *balance* is a sum that comes to zero only if the ranks agree.
struct Ballot {
  std::uint64_t seating = 0;  // Stands for which GPU each rank uses.
  std::uint64_t call_balance = 0;
  std::uint64_t most_bytes = 0;
  std::uint64_t fewest_bytes = 0;
  std::uint32_t version_balance = 0;
  int objector = 0;  // A rank of the world.
  Objection objection = Objection::none;
  bool has_device_memory = false;

  bool is_for_nccl() const { return objection == Objection::none; }
  void object(Objection reason, int rank = 0);
  // To follow "because".
  std::string reason() const;
};

// A rank's share of a balance that is zero if every rank has the same `value`.
std::uint64_t share_of_balance(std::uint64_t value, const Team& team);

// Replaces the ballot with the sum of everyone's.
Task vote(Team team, Ballot& ballot);

}  // namespace troupe::collectives
