// Makes a collective call fail on every rank when it fails on one, so that no rank goes on alone.
#pragma once

#include <exception>
#include <string_view>

#include "collectives/collectives.h"

namespace troupe {

// What `work` throws, or null.
std::exception_ptr attempt(const auto& work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

// Throws on every member if any has a failure: its own, or else that of the lowest rank with one.
Task share_failure(const collectives::Team& team, std::exception_ptr own);

// Runs `work`, and then `share_failure` as a blocking call, which is also a barrier.
void do_together(Communicator& members, const auto& work) {
  const std::exception_ptr own = attempt(work);
  collectives::run_to_completion(
      members, [&](const collectives::Team& team) { return share_failure(team, own); });
}

// Throws on every member unless all have the same value.
void require_same(Communicator& members, std::int64_t value, std::string_view noun);

}  // namespace troupe
