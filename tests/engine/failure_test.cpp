// Revoked communicators, failed worlds and members that disagree, on the in-memory transport.
#include <gmock/gmock.h>

#include <deque>

#include "collectives/collectives.h"
#include "communicator/constructors.h"
#include "support/cluster.h"

namespace troupe::testing {
namespace {

using collectives::Team;
using ::testing::HasSubstr;

// One allreduce of bytes on each rank that is given a count.
struct Reductions {
  void start(Communicator& communicator, std::size_t count) {
    Team team(communicator, verdicts.emplace_back());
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

ClusterOptions in_pairs(unsigned seed) {
  return {.seed = seed, .place_of = [=](int rank) {
            return Place{.node = seed % 2 * static_cast<unsigned>(rank / 2)};
          }};
}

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
  cluster.world(0).engine().faults.report(0, {ErrorClass::other, "the reason"});
  EXPECT_FALSE(send.is_done) << "the receiver may yet fetch it";
  cluster.run_until([&] { return send.is_done; });
  EXPECT_TRUE(send.has_failed);
  EXPECT_EQ(cluster.world(1).failure()->text, "the reason");
}

TEST(Failure, MembersThatDisagreeAreAllToldBothSides) {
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
    for (int round = 0; round < 3; ++round) {
      cluster.settle();
      for (int rank = 0; rank < 5; ++rank)
        cluster.world(rank).Process::get().diagnosis.mismatches.make_round(std::chrono::steady_clock::now());
    }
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
