#include "communicator/constructors.h"

#include <gmock/gmock.h>

#include <set>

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
  EXPECT_THAT(children[0].value().group().peers(), ElementsAre(2, 4, 6, 0));
  EXPECT_THAT(children[3].value().group().peers(), ElementsAre(1, 3));
  EXPECT_EQ(children[0].value().rank(), 3);
  EXPECT_EQ(children[0].value().context(), children[6].value().context());
  EXPECT_NE(children[0].value().context(), children[1].value().context());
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
