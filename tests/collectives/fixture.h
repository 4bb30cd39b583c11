#pragma once

#include <gtest/gtest.h>

#include <set>

#include "collectives/messages/algorithms.h"
#include "collectives/node/algorithms.h"
#include "support/cluster.h"

namespace troupe::testing {

using collectives::Blocks;
using collectives::Team;
using Bytes = std::vector<std::byte>;

using Numbers = std::vector<std::uint64_t>;

Buffer bytes_of(auto& values) { return std::as_writable_bytes(std::span(values)); }

// Composes the maps x -> a * x + b, held as two halves of a number. It does not commute.
class Composition final : public CustomReduceOp {
 public:
  void apply(const std::byte* left, const std::byte* right, std::byte* result,
             std::size_t bytes) const override {
    for (std::size_t at = 0; at < bytes; at += 8) {
      std::array<std::uint32_t, 2> first{};
      std::array<std::uint32_t, 2> second{};
      std::memcpy(first.data(), left + at, 8);
      std::memcpy(second.data(), right + at, 8);
      const std::array composed{first[0] * second[0], first[1] * second[0] + second[1]};
      std::memcpy(result + at, composed.data(), 8);
    }
  }
};

enum class Needs : std::uint8_t {
  nothing,
  power_of_two,
  area,
  hierarchy,
  nodes,
  nodes_in_order,
  equal_nodes
};

template <typename Function>
struct Candidate {
  const char* name;
  Function* start;
  Needs needs = Needs::nothing;
  bool keeps_rank_order = true;

  // Those whose data passes through the host's shared memory reduce it there.
  bool reduces_on_device() const { return needs == Needs::nothing || needs == Needs::hierarchy; }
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

  // Placing matters only to the algorithms that look at it.
  static bool is_met(Needs needs, const Communicator& world, unsigned placing) {
    const Group::Locality& locality = world.group().locality(world.world());
    if (needs == Needs::power_of_two) return placing == 0 && std::has_single_bit(ranks());
    if (needs <= Needs::area) return placing == 0 && (needs == Needs::nothing || size() > 1);
    const Hierarchy* parts = locality.hierarchy.get();
    return parts != nullptr && (needs < Needs::nodes || locality.spans_nodes) &&
           (needs < Needs::nodes_in_order || parts->is_in_rank_order) &&
           (needs < Needs::equal_nodes || parts->smallest_domain == parts->largest_domain);
  }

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
      for (const Candidate<Function>& candidate : candidates) {
        if (!is_met(candidate.needs, cluster.world(0), placing)) continue;
        // The phases of the others run in areas on some rank counts, and as messages on the rest.
        const bool has_areas = cluster.world(0).record() != nullptr;
        if (!has_areas &&
            (candidate.needs == Needs::area || (candidate.needs >= Needs::nodes && size() % 3 > 0)))
          cluster.open_areas();
        SCOPED_TRACE(::testing::Message() << candidate.name << ", placing " << placing);
        check(cluster, candidate);
      }
    }
  }
};

#define TROUPE_FLAT(function) {#function, collectives::function}
#define TROUPE_HIERARCHICAL(function) {#function, collectives::function, Needs::hierarchy, false}
#define TROUPE_SHARED(function) {#function, collectives::function, Needs::area}
#define TROUPE_BETWEEN(nodes, function) {#function, collectives::function, Needs::nodes, false}

}  // namespace troupe::testing
