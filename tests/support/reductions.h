#pragma once

#include <deque>

#include "collectives/collectives.h"
#include "support/cluster.h"

namespace troupe::testing {

// One allreduce of bytes on each rank that is given a count.
struct Reductions {
  void start(Communicator& communicator, std::size_t count) {
    collectives::Team team(communicator, verdicts.emplace_back());
    team.sign(signature_of(0, 0, 0, count, any_type), "it",
              [&] { return CollectiveHistory::Entry{.call = "it", .bytes = count}; });
    const std::span bytes(buffers.emplace_back(count));
    tasks.push_back(
        allreduce(team, bytes, bytes, predefined_reduction(ReduceOp::sum, Element::uint8)));
  }
  bool are_done() const { return std::ranges::all_of(tasks, &Task::is_done); }

  std::deque<collectives::FirstError> verdicts;
  std::deque<std::vector<std::byte>> buffers;
  std::vector<Task> tasks;
};

// With an odd seed, two ranks to a node. Otherwise all on one.
inline ClusterOptions in_pairs(unsigned seed) {
  return {.seed = seed, .place_of = [=](int rank) {
            return Place{.node = seed % 2 * static_cast<unsigned>(rank / 2)};
          }};
}

}  // namespace troupe::testing
