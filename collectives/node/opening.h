// When and how a communicator comes to have areas; see engine/area_set.h.
#pragma once

#include "collectives/team.h"

namespace troupe::collectives {

bool count_use(const Team& team, std::size_t bytes, bool waits_for_all);

// Counts a call, and says whether it should first make the areas. That makes the ranks wait for
// each other, so it is left for a call in which they might anyway. All pass the same arguments.
inline bool is_time_for_areas(const Team& team, std::size_t bytes, bool waits_for_all) {
  return team.areas() != nullptr && !team.areas()->is_open() &&
         count_use(team, bytes, waits_for_all);
}

// Opens them on all of this node's members, or on none. Collectives work either way.
Task open_areas(Team team);

}  // namespace troupe::collectives
