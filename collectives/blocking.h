// How a blocking call runs a collective.
#pragma once

#include <exception>

#include "collectives/team.h"

namespace troupe::collectives {

// Waits for a task of a blocking call.
[[gnu::noinline]] inline void finish(const Team& team, const Task& task) {
  if (!task.is_done())
    team.engine().progress.block_until(
        [&] { return task.is_done(); },
        [&](Dependencies& dependencies) { dependencies.push_back(team.dependency()); });
  task.rethrow_failure();
}

[[gnu::always_inline]] inline void raise_any_error(const Team& team,
                                                   const FirstError& first_error) {
  if (first_error) std::rethrow_exception(first_error);
  // A call that needs no message must fail as the others do.
  if (team.size() == 1) team.check_usable();
}

// Runs `start(team)` as the communicator's next collective call, and waits for it. `sign(team)`
// signs the call. `try_now(team)` may do all of the work instead, and returns whether it has.
[[gnu::always_inline]] inline void run_to_completion(Communicator& communicator, const auto& start,
                                                     const auto& sign, const auto& try_now) {
  FirstError first_error;
  Team team(communicator, first_error);
  sign(team);
  if (!try_now(team)) finish(team, start(team));
  raise_any_error(team, first_error);
}

void run_to_completion(Communicator& communicator, const auto& start, const auto& sign) {
  run_to_completion(communicator, start, sign, [](const Team& /*team*/) { return false; });
}

void run_to_completion(Communicator& communicator, const auto& start) {
  run_to_completion(communicator, start, [](Team& team) { team.sign_as_step(); });
}

}  // namespace troupe::collectives
