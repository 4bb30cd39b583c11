// Worlds that share peers, on the in-memory transport.
#include <gtest/gtest.h>

#include "support/cluster.h"

namespace troupe::testing {
namespace {

// An eager message, one that is exposed unasked, and one that is asked for.
constexpr std::array<std::size_t, 3> size_for_each_way{
    100, 5000, rendezvous::most_bytes_to_expose_unasked + 1};

// From rank 0 to rank 1.
struct Shipment {
  Shipment(const Communicator& sender, const Communicator& receiver, std::size_t bytes)
      : sent(pattern(0, bytes)), arrived(bytes) {
    sender.start_send(send, 1, 0, std::span(sent));
    receiver.start_receive(receive, 0, 0, std::span(arrived));
  }
  bool succeeds(Cluster& cluster) const {
    cluster.run_until([&] { return send.is_done && receive.is_done; });
    return !send.has_failed && !receive.has_failed && arrived == sent;
  }

  std::vector<std::byte> sent;
  std::vector<std::byte> arrived;
  SendRequest send;
  ReceiveRequest receive;
};

std::vector<Communicator> world_of_first_two(Cluster& cluster) {
  return make_world({&cluster.world(0).engine(), &cluster.world(1).engine()});
}

TEST(Worlds, ShareTheirPeers) {
  Cluster cluster(3);
  const std::vector<Communicator> pair =
      make_world({&cluster.world(2).engine(), &cluster.world(0).engine()});
  const PeerId peer = cluster.world(0).group().peer(2);
  EXPECT_EQ(pair[1].group().peers(), std::vector({peer, this_process}));
  EXPECT_EQ(pair[1].engine().peers.use_count(peer), 2);
  close_world(pair[1]);
  EXPECT_EQ(pair[1].engine().peers.use_count(peer), 1);
}

TEST(Worlds, OneFailsAndTheOtherGoesOn) {
  for (const std::size_t bytes : size_for_each_way) {
    Cluster cluster(2);
    const std::vector<Communicator> failing = world_of_first_two(cluster);
    const std::vector<Communicator> healthy = world_of_first_two(cluster);
    const Shipment doomed(failing[0], failing[1], bytes);
    const Shipment spared(healthy[0], healthy[1], bytes);
    failing[1].engine().faults.report(failing[1].world(), {ErrorClass::other, "the reason"});
    EXPECT_FALSE(doomed.succeeds(cluster));
    EXPECT_TRUE(spared.succeeds(cluster));
    EXPECT_EQ(cluster.world(1).failure(), nullptr);
  }
}

TEST(Worlds, ClosingOneStopsItsTransfersWithAStalledPeer) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Cluster cluster(2, {.seed = seed});
    const std::vector<Communicator> pair = world_of_first_two(cluster);
    const std::size_t closer = seed % 2;
    const int stalled = closer == 0 ? 1 : 0;
    const Shipment spared(cluster.world(0), cluster.world(1), 5000);
    auto stopped = std::make_unique<Shipment>(pair[0], pair[1], size_for_each_way.at(seed % 3));
    const Request& own = closer == 0 ? static_cast<Request&>(stopped->send) : stopped->receive;
    const Request& theirs = closer == 1 ? static_cast<Request&>(stopped->send) : stopped->receive;
    unsigned turns = seed / 2;
    cluster.run_until([&] { return turns-- == 0 || own.is_done; });
    cluster.stall(stalled);
    cluster.settle();

    const bool had_ended = own.is_done;
    close_world(pair[closer]);
    ASSERT_TRUE(own.is_done && own.has_failed != had_ended);
    // The buffer is the program's again.
    std::vector<std::byte>& buffer = closer == 0 ? stopped->sent : stopped->arrived;
    std::ranges::fill(buffer, std::byte());
    cluster.stall(stalled, false);
    EXPECT_TRUE(spared.succeeds(cluster));
    cluster.settle();
    EXPECT_TRUE(buffer == std::vector<std::byte>(buffer.size()));
    close_world(pair[1 - closer]);
    ASSERT_TRUE(theirs.is_done);
    if (closer == 0 && !theirs.has_failed) {
      EXPECT_TRUE(stopped->arrived == pattern(0, buffer.size()));
    }
    stopped.reset();
    cluster.pass(std::chrono::seconds(1));
  }
}

TEST(Worlds, ADeathReachesAllThatHaveThePeer) {
  Cluster cluster(3);
  const std::vector<Communicator> with =
      make_world({&cluster.world(0).engine(), &cluster.world(2).engine()});
  const std::vector<Communicator> without = world_of_first_two(cluster);
  cluster.kill(2);
  cluster.settle();
  EXPECT_NE(cluster.world(0).member(2).loss, nullptr);
  EXPECT_NE(with[0].member(1).loss, nullptr);
  EXPECT_FALSE(without[0].world().has_failures);
  EXPECT_TRUE(Shipment(without[0], without[1], 5000).succeeds(cluster));
}

TEST(Worlds, APeerIsAddedFromItsCardEvenAfterItHasWritten) {
  for (const std::size_t bytes : size_for_each_way) {
    Cluster cluster(2);
    const std::shared_ptr<World> theirs = cluster.add_process().worlds.form(false);
    const std::shared_ptr<World> ours = cluster.world(1).engine().worlds.form(false);
    const std::array cards{card_for(*theirs), card_for(*ours)};
    const std::vector<std::byte> sent = pattern(0, bytes);
    SendRequest send;
    join(*theirs, cards).start_send(send, 1, 0, std::span(sent));
    cluster.settle();

    std::vector<std::byte> arrived(bytes);
    ReceiveRequest receive;
    join(*ours, cards).start_receive(receive, 0, 0, std::span(arrived));
    cluster.run_until([&] { return send.is_done && receive.is_done; });
    EXPECT_TRUE(arrived == sent);
    EXPECT_EQ(ours->engine.peers.use_count(ours->find_rank(0)->peer), 1);
  }
}

}  // namespace
}  // namespace troupe::testing
