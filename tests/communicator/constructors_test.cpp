#include "communicator/constructors.h"

#include <gmock/gmock.h>

#include <set>

#include "communicator/hardware.h"
#include "communicator/virtual_topology.h"
#include "support/cluster.h"

namespace troupe::testing {
namespace {

using ::testing::ElementsAre;

TEST(Split, OrdersByKeyThenRankAndSharesOneContext) {
  Cluster cluster(7);
  std::vector<std::optional<Communicator>> children(7);
  cluster.run_threads([&](Communicator& world) {
    const auto rank = static_cast<std::size_t>(world.rank());
    children[rank] =
        split(world, rank == 5 ? std::nullopt : std::optional(rank % 2), rank == 0 ? 1 : 0);
  });
  EXPECT_FALSE(children[5]);
  EXPECT_THAT(ranks_in_world(children[0].value()), ElementsAre(2, 4, 6, 0));
  EXPECT_THAT(ranks_in_world(children[3].value()), ElementsAre(1, 3));
  EXPECT_EQ(children[0].value().rank(), 3);
  EXPECT_EQ(children[0].value().context(), children[6].value().context());
  EXPECT_NE(children[0].value().context(), children[1].value().context());
}

TEST(Hardware, SplitsByTheLargestPartThatDivides) {
  const Topology machine = Topology::synthetic("package:1 l3:2 core:2 pu:1");
  Cluster cluster(4);
  std::vector<std::optional<std::uint64_t>> colors(4);
  cluster.run_threads([&](Communicator& world) {
    // The last rank spans both caches.
    const auto parts =
        machine.parts_holding(world.rank() == 3 ? CpuSet{1, 3} : CpuSet{world.rank()});
    EXPECT_STREQ(largest_dividing_kind(world, parts), "L3Cache");
    colors[static_cast<std::size_t>(world.rank())] = color_of_part(world, parts, "hwloc://L3Cache");
  });
  EXPECT_TRUE(colors[0] == colors[1] && colors[2] && colors[2] != colors[0] && !colors[3]);
}

TEST(BalancedFactors, AreAsCloseAsCanBe) {
  EXPECT_THAT(balanced_factors(72, 2), ElementsAre(9, 8));
  EXPECT_THAT(balanced_factors(5040, 3), ElementsAre(21, 16, 15));
  EXPECT_THAT(balanced_factors(7, 3), ElementsAre(7, 1, 1));
  EXPECT_THAT(balanced_factors(1, 2), ElementsAre(1, 1));
  EXPECT_EQ(balanced_factors(2'095'133'040, 20).front(), 19);
}

TEST(Duplicate, NeverRepeatsAContext) {
  Cluster cluster(1);
  std::set<Context> contexts{cluster.world(0).context()};
  for (int turn = 0; turn < 5000; ++turn) {
    Communicator child = duplicate(cluster.world(0));
    contexts.insert({child.context(), duplicate(child).context()});
  }
  EXPECT_EQ(contexts.size(), 10001);
}

}  // namespace
}  // namespace troupe::testing
