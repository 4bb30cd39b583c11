#include "tools/survey.h"

#include <gmock/gmock.h>

#include <set>

namespace troupe::tools {
namespace {

using ::testing::ElementsAre;

TEST(Survey, EveryTwoNodesMeetOnce) {
  for (int nodes = 1; nodes < 20; ++nodes) {
    for (int node = 0; node < nodes; ++node) {
      std::set<int> met{node};
      for (int round = 0; round < round_count(nodes); ++round) {
        const std::optional<int> partner = partner_of(node, round, nodes);
        if (!partner) continue;
        EXPECT_EQ(partner_of(*partner, round, nodes), node);
        EXPECT_TRUE(met.insert(*partner).second);
      }
      EXPECT_EQ(std::ssize(met), nodes);
    }
  }
}

TEST(Survey, MarksWhatIsFarFromTheMedian) {
  const std::vector<Pair> pairs{
      {"a", "b", "verbs", 1, 9000}, {"a", "c", "verbs", 1.5, 7000}, {"b", "c", "tcp", 20, 1000}};
  EXPECT_THAT(oddities_of(pairs[1], typical_of(pairs)), ElementsAre());
  EXPECT_THAT(oddities_of(pairs[2], typical_of(pairs)),
              ElementsAre("high latency", "low bandwidth", "another route"));
}

}  // namespace
}  // namespace troupe::tools
