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
        EXPECT_LE(cost.traffic.bytes, 3 * cost.fewest_bytes);
      } else {
        EXPECT_LE(cost.traffic.messages, 2 * node_size * fewest_rounds(nodes));
      }
    }
  }
}

}  // namespace
}  // namespace troupe::testing
