// Flow control, on the in-memory transport.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "support/cluster.h"

namespace troupe::testing {
namespace {

class Credit : public ::testing::Test {
 protected:
  static constexpr std::size_t limit = 1 << 18;
  static constexpr std::size_t bytes = 200;
  static constexpr std::size_t cost = bytes + sizeof(Message);

  struct Sent {
    std::vector<std::byte> payload;
    SendRequest request;
  };

  void begin(int size, unsigned seed) {
    cluster.emplace(size, ClusterOptions{.seed = seed, .unexpected_limit = limit});
    sent.clear();
    received.clear();
  }
  // To rank 0.
  SendRequest& send(int source) {
    Sent& made = sent[source].emplace_back(pattern(static_cast<int>(sent[source].size()), bytes));
    cluster->world(source).start_send(made.request, 0, 0, std::span(made.payload));
    return made.request;
  }
  void settle() {
    do {
      cluster->settle();
    } while (cluster->world(0).engine().progress.advance());
    cluster->settle();
  }
  // As blocking sends would, until one is not buffered. Returns how many were.
  std::size_t flood(int source) {
    for (std::size_t count = 0;; ++count) {
      const SendRequest& request = send(source);
      settle();
      if (!request.is_done) return count;
    }
  }
  void receive(int source) {
    std::vector<std::byte> arrived(bytes);
    ReceiveRequest request;
    cluster->world(0).start_receive(request, source, 0, std::span(arrived));
    cluster->run_until([&] { return request.is_done; });
    EXPECT_EQ(arrived, sent[source].at(received[source]++).payload);
  }
  void receive_all(int source) {
    while (received[source] < sent[source].size()) receive(source);
    settle();
  }
  std::size_t unexpected_cost() {
    const std::vector<Message*> queued = cluster->world(0).engine().messaging.unexpected_messages();
    return cost * static_cast<std::size_t>(std::ranges::count_if(queued, [](const Message* each) {
             return each->payload != Message::Payload::with_sender;
           }));
  }

  std::map<int, std::deque<Sent>> sent;
  std::map<int, std::size_t> received;
  std::optional<Cluster> cluster;
};

TEST_F(Credit, APairMayUseHalfOfTheLimitInAJobOfAnySize) {
  for (const int size : {1, 2, 16, 160}) {
    begin(size, 1);
    const std::size_t buffered = flood(size - 1) * cost;
    EXPECT_GT(buffered, limit / 2 - 2 * cost) << size << " ranks";
    EXPECT_LE(buffered, limit);
    receive_all(size - 1);
  }
}

TEST_F(Credit, GoesFromPeersThatHaveStoppedToOneThatHasBegun) {
  begin(40, 2);
  for (int source = 1; source < 8; ++source) {
    EXPECT_GT(flood(source) * cost, limit / 2 - 8 * cost) << "rank " << source;
    receive_all(source);
  }
}

TEST_F(Credit, ASendThatFoundNoRoomEndsOnceThereIsSome) {
  begin(8, 3);
  flood(1);
  flood(2);
  receive_all(1);
  EXPECT_TRUE(sent[2].back().request.is_done);
}

TEST_F(Credit, WhatWasLentToALostPeerGoesToTheOthers) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    begin(8, seed);
    for (int count = 0; count < 400; ++count) send(1);
    cluster->run_until([&] { return unexpected_cost() > limit / 4; });
    cluster->kill(1);
    settle();
    EXPECT_GT(flood(2) * cost, limit / 2 - 2 * cost);
  }
}

TEST_F(Credit, RandomTrafficKeepsToTheLimitAndArrivesInOrder) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    constexpr int size = 5;
    begin(size, seed);
    std::mt19937 random(seed);
    for (int turn = 0; turn < 40; ++turn) {
      const int source = static_cast<int>(random() % size);
      const bool sends = random() % 3 > 0;
      for (auto count = random() % 150; count > 0; --count) {
        if (sends) send(source);
        if (!sends && received[source] < sent[source].size()) receive(source);
        cluster->world(static_cast<int>(random() % size)).engine().progress.advance();
      }
      if (random() % 4 == 0) settle();
      ASSERT_LE(unexpected_cost(), limit);
    }
    for (int source = 0; source < size; ++source) receive_all(source);
  }
}

}  // namespace
}  // namespace troupe::testing
