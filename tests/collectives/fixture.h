#pragma once

#include <gtest/gtest.h>

#include <set>

#include "collectives/messages/algorithms.h"
#include "support/cluster.h"

namespace troupe::testing {

using collectives::Blocks;
using collectives::Team;
using Bytes = std::vector<std::byte>;

template <typename Function>
struct Candidate {
  const char* name;
  Function* start;
  bool needs_hierarchy = false;
  bool keeps_rank_order = true;
};

template <typename Values>
auto& own(Values& by_rank, const Team& team) {
  return by_rank[static_cast<std::size_t>(team.rank())];
}

// Runs once for each rank count, and within that for each way of placing the ranks.
class EveryAlgorithm : public ::testing::TestWithParam<int> {
 protected:
  static int size() { return GetParam(); }
  static std::size_t ranks() { return static_cast<std::size_t>(size()); }
  static std::set<int> roots() { return {0, size() / 2, size() - 1}; }

  template <typename Function>
  static void for_each(std::initializer_list<Candidate<Function>> candidates, auto check) {
    const std::array<std::function<Place(int)>, 3> placings{
        [](int /*rank*/) { return Place{}; },
        // Nodes of consecutive ranks, each with two packages.
        [](int rank) { return Place{static_cast<std::uint64_t>(rank / 5), rank % 5 / 3}; },
        // Nodes of unequal size, with their ranks interleaved.
        [](int rank) { return Place{static_cast<std::uint64_t>(rank * rank % 5), 0, rank % 2}; }};
    for (unsigned placing = 0; placing < placings.size(); ++placing) {
      Cluster cluster(size(), {.seed = 3 * static_cast<unsigned>(size()) + placing,
                               .place_of = placings.at(placing)});
      const bool has_hierarchy =
          cluster.world(0).group().locality(cluster.world(0).world()).hierarchy != nullptr;
      for (const Candidate<Function>& candidate : candidates) {
        // Placing matters only to the algorithms that look at it.
        if (candidate.needs_hierarchy ? !has_hierarchy : placing != 0) continue;
        SCOPED_TRACE(::testing::Message() << candidate.name << ", placing " << placing);
        check(cluster, candidate);
      }
    }
  }
};

#define TROUPE_FLAT(function) {#function, collectives::function}
#define TROUPE_HIERARCHICAL(function) {#function, collectives::function, true, false}

}  // namespace troupe::testing
