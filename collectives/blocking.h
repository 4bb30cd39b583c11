// How a blocking call runs a collective.
#pragma once

#include <exception>

#include "collectives/node/opening.h"
#include "collectives/team.h"

namespace troupe::collectives {

[[gnu::noinline]] inline void block_on(const Team& team, const Task& task) {
  team.engine().progress.block_until(
      [&] { return task.is_done(); },
      [&](Dependencies& dependencies) { dependencies.push_back(team.dependency()); });
}

// A rank whose calls in an area never have to wait must still hear from the others, or what they
// send piles up. Looking for new peers costs more, and so is done less often.
[[gnu::noinline]] inline void poll_between_calls(Progress& progress, std::int32_t call_number) {
  constexpr std::int32_t calls_between_rare_polls = 1024;
  call_number % calls_between_rare_polls == 0 ? progress.catch_up() : void(progress.advance());
}

// Waits for a task of a blocking call.
[[gnu::always_inline]] inline void finish(const Team& team, const Task& task) {
  constexpr std::int32_t calls_between_polls = 16;
  if (!task.is_done()) block_on(team, task);
  task.rethrow_failure();
  const std::int32_t call_number = (team.tag() >> 1) + 1;
  if ((call_number & (calls_between_polls - 1)) == 0) [[unlikely]]
    poll_between_calls(team.engine().progress, call_number);
}

[[gnu::always_inline]] inline void raise_any_error(const Team& team,
                                                   const FirstError& first_error) {
  if (first_error) std::rethrow_exception(first_error);
  // A call that needs no message must fail as the others do.
  if (team.size() == 1) team.check_usable();
}

// Runs `start(team)` as the communicator's next collective call, and waits for it. `sign(team)`
// signs the call.
void run_to_completion(Communicator& communicator, const auto& start, const auto& sign) {
  FirstError first_error;
  Team team(communicator, first_error);
  sign(team);
  team.use_areas(team.communicator_areas());
  if (is_time_for_areas(team, 0, true)) [[unlikely]]
    finish(team, open_areas(team));
  finish(team, start(team));
  raise_any_error(team, first_error);
}

void run_to_completion(Communicator& communicator, const auto& start) {
  run_to_completion(communicator, start, [](Team& team) { team.sign_as_step(); });
}

}  // namespace troupe::collectives
