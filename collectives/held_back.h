// Starting a non-blocking collective that may have to wait its turn; see engine/skip_checker.h.
#pragma once

#include <functional>

#include "collectives/team.h"
#include "engine/until.h"

namespace troupe::collectives {

// Runs start(team) once the team is not held back.
inline Task start_later(Team team, std::function<Task(const Team&)> start) {
  co_await Until(team.engine(), [&] { return !team.is_held_back(); }, Haste::leisurely);
  team.check_usable();
  co_await start(team);
}

}  // namespace troupe::collectives
