// Deadlocks on the in-memory transport.
#include <gmock/gmock.h>

#include <map>
#include <random>

#include "diagnosis/diagnosis.h"
#include "support/cluster.h"
#include "support/errors.h"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

// A rank that is blocked in a receive.
struct Receiver {
  Receiver(Communicator& world, int source)
      : world(world),
        waiter(world.engine().progress.first_waiter, world.engine().progress.caller, *this) {
    world.start_receive(request, source, 7, {});
  }
  void operator()(Dependencies& dependencies) const { add_unless_done(dependencies, request); }

  Communicator& world;
  mutable ReceiveRequest request;
  Waiter waiter;
};

class Deadlock : public ::testing::Test {
 protected:
  void begin(int size, unsigned seed = 1) {
    receivers.clear();
    cluster.emplace(size, ClusterOptions{.seed = seed});
    for (int rank = 0; rank < size; ++rank) cluster->world(rank).open_record({"the world"});
  }
  void receive(int rank, int source) { receivers.try_emplace(rank, cluster->world(rank), source); }
  // Returns what is printed meanwhile.
  std::string pass(std::chrono::milliseconds time) {
    ::testing::internal::CaptureStderr();
    cluster->pass(time);
    return ::testing::internal::GetCapturedStderr();
  }
  bool has_failed(int rank) const { return receivers.at(rank).request.has_failed; }

  std::optional<Cluster> cluster;
  std::map<int, Receiver> receivers;
};

TEST_F(Deadlock, FailsExactlyTheRanksThatNoRunningRankCouldRelease) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    constexpr int size = 7;
    std::mt19937 random(seed);
    begin(size, seed);
    std::map<int, int> sources;
    for (int rank = 0; rank < size; ++rank) {
      if (random() % 6 > 0)
        receive(rank, sources[rank] = static_cast<int>(random() % (size + 1)) - 1);
    }
    const bool all_wait = sources.size() == size;
    const auto is_doomed = [&](int rank) {
      for (int step = 0; step < size; ++step, rank = sources.at(rank)) {
        if (!sources.contains(rank)) return false;
        if (sources.at(rank) == any) return all_wait;
      }
      return true;
    };
    pass(4s);
    for (const auto& [rank, source] : sources)
      EXPECT_EQ(has_failed(rank), is_doomed(rank)) << "seed " << seed << ", rank " << rank;
  }
}

TEST_F(Deadlock, FailsABlockingCallWithinSeconds) {
  begin(1);
  const Time start = cluster->now();
  ReceiveRequest request;
  cluster->world(0).start_receive(request, 0, 7, {});
  ::testing::internal::CaptureStderr();
  EXPECT_THAT([&] { cluster->world(0).wait(request); }, fails_with(ErrorClass::deadlock, "tag 7"));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("deadlock"));
  EXPECT_GE(cluster->now() - start, 2s);
  EXPECT_LT(cluster->now() - start, 4s);
}

TEST_F(Deadlock, AMessageInFlightIsNone) {
  begin(2);
  cluster->hold_messages(true);
  SendRequest send;
  cluster->world(0).start_send(send, 1, 7, {});
  receive(0, 1);
  receive(1, 0);
  EXPECT_EQ(pass(10s), "");
  cluster->hold_messages(false);
  cluster->settle();
  EXPECT_TRUE(receivers.at(1).request.is_done);
  EXPECT_FALSE(has_failed(0) || has_failed(1));
}

TEST_F(Deadlock, WhereAnotherThreadCouldSendItWarnsOnceAfterAMinute) {
  begin(2);
  cluster->diagnosis(1).waits.are_alone = [](std::size_t /*waiters*/) { return false; };
  receive(0, 1);
  receive(1, 0);
  EXPECT_EQ(pass(59s), "");
  EXPECT_THAT(
      pass(3s),
      HasSubstr("rank 1: in a call, waiting for a message from rank 0, tag 7, on the world"));
  EXPECT_EQ(pass(130s), "");
  EXPECT_FALSE(has_failed(0) || has_failed(1));
}

TEST_F(Deadlock, TheReportOfManyRanksIsShort) {
  begin(40);
  for (int rank = 0; rank < 40; ++rank) receive(rank, rank < 20 ? rank + 1 : 0);
  const std::string report = pass(4s);
  EXPECT_THAT(report, HasSubstr("ranks 8-39: in a call, waiting for the like"));
  EXPECT_EQ(std::ranges::count(report, '\n'), 10);
}

}  // namespace
}  // namespace troupe::testing
