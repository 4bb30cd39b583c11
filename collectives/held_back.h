// A non-blocking collective may have to wait before it sends anything: for the other ranks to match
// an earlier call that this rank refused, or for the check in diagnosis/skip_checker.h.
#pragma once

#include "collectives/team.h"
#include "engine/until.h"

namespace troupe::collectives {

template <typename Start>
Task start_later(Team team, Start start) {
  co_await Until(team.engine(), [&] { return !team.is_held_back(); }, PollInterval::milliseconds);
  team.check_usable();
  co_await start(team);
}

// Runs start(team) now, or a copy of it once the team is no longer held back.
Task start_when_allowed(const Team& team, const auto& start) {
  return team.is_held_back() ? start_later(team, start) : start(team);
}

}  // namespace troupe::collectives
