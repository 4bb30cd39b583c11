#include <gmock/gmock.h>

#include "support/reductions.h"

namespace troupe::testing {
namespace {

using ::testing::HasSubstr;

TEST(Mismatch, MembersThatDisagreeAreAllToldBothSides) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Cluster cluster(5, in_pairs(seed));
    const int odd_one = static_cast<int>(seed % 5);
    const std::size_t odd_count = seed < 10 ? 9 : 400'000;  // Which takes another algorithm.
    Reductions calls;
    for (int rank = 0; rank < 5; ++rank) {
      Communicator& world = cluster.world(rank);
      world.open_record({});
      calls.start(world, rank == odd_one ? odd_count : 8);
    }
    cluster.settle();
    cluster.pass(std::chrono::milliseconds(600));
    cluster.run_until([&] { return calls.are_done(); });
    for (const auto& verdict : calls.verdicts) {
      ASSERT_TRUE(verdict);
      EXPECT_THAT(as_error(verdict).what(), HasSubstr("passed 8 bytes"));
      EXPECT_THAT(as_error(verdict).what(),
                  HasSubstr(fmt::format("rank {} passed {} bytes", odd_one, odd_count)));
    }
  }
}

}  // namespace
}  // namespace troupe::testing
