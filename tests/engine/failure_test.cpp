// Revoked communicators and failed worlds, on the in-memory transport.
#include <gtest/gtest.h>

#include "communicator/constructors.h"
#include "support/reductions.h"

namespace troupe::testing {
namespace {

TEST(Failure, RevokingEndsEveryStageAndSparesOtherCommunicators) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Cluster cluster(6, in_pairs(seed));
    std::vector<Communicator> copies;
    copies.reserve(6);
    for (int rank = 0; rank < 6; ++rank) copies.push_back(duplicate(cluster.world(rank)));
    Reductions doomed;
    for (Communicator& copy : std::span(copies).first(5)) doomed.start(copy, 1U << seed % 18);
    if (seed % 3 == 0) cluster.settle();
    copies.back().revoke({ErrorClass::other, "the reason"});
    cluster.run_until([&] { return doomed.are_done(); });
    for (const auto& verdict : doomed.verdicts)
      EXPECT_STREQ(as_error(verdict).what(), "the reason");
    cluster.run(collectives::barrier);
  }
}

TEST(Failure, ASendThatIsDroppedNeverSucceeds) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    Cluster cluster(3, {.seed = seed});
    SendRequest send;
    cluster.world(0).start_send(send, 1, 0, {}, SendMode::synchronous);
    cluster.world(2).revoke({ErrorClass::revoked, "the reason"});
    cluster.run_until([&] { return send.is_done; });
    EXPECT_TRUE(send.has_failed) << "seed " << seed;
  }
}

TEST(Failure, RevocationsWaitForCommunicatorsThatAreYetToBeMade) {
  Cluster cluster(2);
  for (int rank = 0; rank < 2; ++rank) {
    for (int count = 0; count < 1000; ++count) {
      Communicator copy = duplicate(cluster.world(rank));
      copy.open_record({});
      if (rank == 0) copy.revoke({ErrorClass::revoked, "the reason"});
      ASSERT_NE(copy.failure(), nullptr);
      cluster.world(rank).engine().progress.advance();
    }
    cluster.settle();
  }
}

TEST(Failure, AFailedWorldReleasesItsSenders) {
  Cluster cluster(2);
  const std::vector<std::byte> large(10'000);
  SendRequest send;
  cluster.world(0).start_send(send, 1, 0, std::span(large));
  cluster.settle();
  cluster.world(0).engine().faults.report(cluster.world(0).world(),
                                          {ErrorClass::other, "the reason"});
  EXPECT_FALSE(send.is_done) << "the receiver may yet get it";
  cluster.run_until([&] { return send.is_done; });
  EXPECT_TRUE(send.has_failed);
  EXPECT_EQ(cluster.world(1).failure()->text, "the reason");
}

}  // namespace
}  // namespace troupe::testing
