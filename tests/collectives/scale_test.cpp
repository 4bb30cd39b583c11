// Counts what the collectives ask of the network.
#include <gtest/gtest.h>

#include "collectives/costs.h"
#include "collectives/messages/algorithms.h"

namespace troupe::testing {
namespace {

TEST(Scale, TheMeterSeesThatARingIsLinear) {
  Cluster cluster(10,
                  {.place_of = [](int rank) { return Place{static_cast<std::uint64_t>(rank)}; }});
  std::vector<std::byte> whole(10'000);
  const auto all = collectives::Blocks::equal(std::span(whole), 1000);
  const Traffic traffic = cluster.measure([&](const collectives::Team& team) {
    return ring_allgather(team, all.of(team.rank()), all);
  });
  EXPECT_EQ(traffic.rounds, 9);
  EXPECT_EQ(traffic.messages, 9);
  EXPECT_EQ(traffic.bytes, 9000);
}

TEST(Scale, RoundsAreLogarithmicAndLargeDataCrossesFewTimes) {
  constexpr std::size_t node_size = 4;
  constexpr std::size_t small = 16;
  for (const std::size_t nodes : {48U, 64U}) {
    for (const Cost& cost : count_costs(nodes, node_size, {384 << 10})) {
      SCOPED_TRACE(::testing::Message()
                   << cost.collective << " of " << cost.bytes << " on " << nodes << " nodes");
      EXPECT_LE(cost.traffic.rounds, 2 * fewest_rounds(nodes));
      EXPECT_GE(cost.traffic.bytes, cost.fewest_bytes);
      if (cost.bytes > small) {
        // A scan sends its data in every round.
        const std::size_t most = cost.collective == "scan" ? cost.traffic.rounds : 3;
        EXPECT_LE(cost.traffic.bytes, most * cost.fewest_bytes);
      } else {
        // An alltoall takes a message for each other node, but only one round.
        EXPECT_LE(cost.traffic.messages,
                  cost.collective == "alltoall" ? nodes - 1 : 2 * fewest_rounds(nodes));
      }
    }
  }
}

TEST(Scale, EveryRankCarriesAShareOfLargeData) {
  constexpr std::size_t node_size = 4;
  constexpr std::size_t bytes = 4 << 20;
  for (const Cost& cost : count_costs(8, node_size, {bytes})) {
    // All of a gather's or a scatter's data must pass through its root.
    if (cost.bytes < 4096 || cost.collective == "gather" || cost.collective == "scatter") continue;
    EXPECT_LE(cost.traffic.bytes_of_a_rank, cost.traffic.bytes / node_size * 3 / 2)
        << cost.collective;
  }
}

}  // namespace
}  // namespace troupe::testing
