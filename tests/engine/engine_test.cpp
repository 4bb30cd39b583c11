#include "engine/engine.h"

#include <list>
#include <random>
#include <thread>

#include "support/cluster.h"
#include "support/errors.h"

namespace troupe::testing {
namespace {

using Bytes = std::vector<std::byte>;

Buffer view(const Bytes& bytes) { return std::span(bytes); }

TEST(Engine, KeepsOrderOverATransportThatDoesNot) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Cluster cluster(2, {.seed = seed, .unexpected_limit = 8192});
    const int receiver = seed % 5 == 0 ? 0 : 1;  // Sometimes the sender itself.
    std::mt19937 random(seed);
    std::vector<Bytes> sent;
    std::vector<SendRequest> sends(100);
    for (SendRequest& send : sends) {
      const int number = static_cast<int>(sent.size());
      cluster.world(0).start_send(send, receiver, number,
                                  view(sent.emplace_back(pattern(number, random() % 600))));
    }
    if (seed % 2 == 0) cluster.settle();
    for (int number = 0; const Bytes& expected : sent) {
      Bytes arrived(600);
      ReceiveRequest receive;
      cluster.world(receiver).start_receive(receive, any, any, view(arrived));
      cluster.run_until([&] { return receive.is_done; });
      arrived.resize(receive.received_bytes());
      ASSERT_EQ(receive.matched.tag, number++);
      ASSERT_EQ(arrived, expected);
    }
    cluster.run_until([&] { return std::ranges::all_of(sends, &SendRequest::is_done); });
  }
}

// Ranks send at random, and rank 0 receives with random wildcards. The model is MPI's rule: a
// receive takes, from whichever sender it picks, the earliest message of theirs that fits.
TEST(Engine, MatchesRandomProgramsAsTheStandardSays) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Cluster cluster(4, {.seed = seed, .unexpected_limit = 16384});
    std::mt19937 random(seed);
    struct Sent {
      int source;
      int tag;
      Bytes bytes;
      SendRequest request;
    };
    std::list<Sent> all;
    std::vector<const Sent*> unreceived;
    for (int turn = 0; turn < 150 || !unreceived.empty(); ++turn) {
      if (turn < 150 && (unreceived.empty() || random() % 3 > 0)) {
        Sent& sent =
            all.emplace_back(Sent{static_cast<int>(random() % 4), static_cast<int>(random() % 3),
                                  pattern(turn, 1 + random() % 500)});
        cluster.world(sent.source)
            .start_send(sent.request, 0, sent.tag, view(sent.bytes),
                        random() % 4 == 0 ? SendMode::synchronous : SendMode::standard);
        unreceived.push_back(&sent);
        continue;
      }
      const Sent& wanted = *unreceived[random() % unreceived.size()];
      const int source = random() % 2 == 0 ? any : wanted.source;
      const int tag = random() % 2 == 0 ? any : wanted.tag;
      Bytes arrived(500);
      ReceiveRequest receive;
      cluster.world(0).start_receive(receive, source, tag, view(arrived));
      cluster.run_until([&] { return receive.is_done; });
      arrived.resize(receive.received_bytes());
      const auto expected = std::ranges::find_if(unreceived, [&](const Sent* sent) {
        return sent->source == (source == any ? receive.matched.source : source) &&
               (tag == any || tag == sent->tag);
      });
      ASSERT_TRUE(expected != unreceived.end() && (*expected)->bytes == arrived) << "seed " << seed;
      unreceived.erase(expected);
    }
    cluster.settle();
  }
}

TEST(Engine, CancelsASendEvenIfTheControlMessageOvertakesIt) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    Cluster cluster(2, {.seed = seed});
    const Bytes sent = pattern(0, seed * 20);
    SendRequest send;
    CancelRequest cancel;
    cluster.world(0).start_send(send, 1, 0, view(sent));
    cluster.world(0).engine().messaging.cancellation.start(cancel, cluster.world(0).partner(1),
                                                           send.sequence());
    cluster.settle();
    EXPECT_TRUE(send.is_done && cancel.is_done && cancel.succeeded);
    EXPECT_EQ(cluster.world(1).probe(any, any), nullptr);
  }
}

TEST(Engine, CompletesASynchronousSendOnlyOnceItIsMatched) {
  Cluster cluster(2);
  SendRequest send;
  cluster.world(0).start_send(send, 1, 0, {}, SendMode::synchronous);
  cluster.settle();
  ASSERT_NE(cluster.world(1).probe(0, 0), nullptr);
  EXPECT_FALSE(send.is_done);
  ReceiveRequest receive;
  cluster.world(1).start_receive(receive, 0, 0, {});
  cluster.settle();
  EXPECT_TRUE(send.is_done && receive.is_done);
}

TEST(Engine, TruncatesWithoutOverrunning) {
  for (const std::size_t size : {100U, 1000U}) {
    Cluster cluster(2);
    const Bytes sent = pattern(0, size);
    Bytes arrived(size);
    SendRequest send;
    ReceiveRequest receive;
    cluster.world(0).start_send(send, 1, 0, view(sent));
    cluster.world(1).start_receive(receive, 0, 0, view(arrived).slice(0, 10));
    cluster.settle();
    EXPECT_TRUE(send.is_done && receive.is_done && receive.is_truncated());
    Bytes expected = pattern(0, 10);
    expected.resize(size);
    EXPECT_EQ(arrived, expected);
  }
}

TEST(Engine, BoundsUnexpectedPayloadAndRecovers) {
  constexpr std::size_t limit = 16384;
  Cluster cluster(2, {.unexpected_limit = limit});
  Bytes payload(200);
  for (int round = 0; round < 3; ++round) {
    std::vector<SendRequest> sends(500);
    for (SendRequest& send : sends) cluster.world(0).start_send(send, 1, 0, view(payload));
    cluster.settle();
    const auto held = static_cast<std::size_t>(std::ranges::count_if(sends, &SendRequest::is_done));
    EXPECT_GT(held, 0) << "credit comes back";
    EXPECT_LE(held * payload.size(), limit);

    Bytes arrived(200);
    std::vector<ReceiveRequest> receives(sends.size());
    for (ReceiveRequest& receive : receives)
      cluster.world(1).start_receive(receive, 0, 0, view(arrived));
    cluster.settle();
    EXPECT_TRUE(std::ranges::all_of(sends, &SendRequest::is_done));
  }
}

TEST(Engine, RefusesAllWorkAfterATransportFails) {
  Cluster cluster(2);
  cluster.break_transport(0);
  ReceiveRequest receive;
  cluster.world(0).start_receive(receive, 1, 0, {});
  EXPECT_THAT(
      [&] { cluster.world(0).engine().progress.wait_until([&] { return receive.is_done; }); },
      fails_with(ErrorClass::peer_lost, "broke"));
  SendRequest send;
  EXPECT_THAT([&] { cluster.world(0).start_send(send, 0, 0, {}); },
              fails_with(ErrorClass::peer_lost, "broke"));
}

TEST(Engine, WaitsUntilItsDeadlineAndNoLonger) {
  Cluster cluster(2);
  ReceiveRequest receive;
  cluster.world(0).start_receive(receive, 1, 0, {});
  Progress& progress = cluster.world(0).engine().progress;
  const Time deadline = cluster.now() + std::chrono::hours(5);
  EXPECT_FALSE(progress.wait_until([&] { return receive.is_done; }, deadline));
  EXPECT_EQ(cluster.now(), deadline);

  SendRequest send;
  cluster.world(1).start_send(send, 0, 0, {});
  cluster.run_until([&] { return send.is_done; });
  EXPECT_TRUE(progress.wait_until([&] { return receive.is_done; }, never));
  EXPECT_EQ(cluster.now(), deadline);
}

// The cluster's engines sleep as soon as they are idle, so a lost wake-up would hang this.
TEST(Engine, ServesSeveralThreadsThatSleep) {
  Cluster cluster(2);
  cluster.run_threads([](Communicator& world) {
    Engine& engine = world.engine();
    engine.progress.lock().set_enabled(true);
    const auto converse = [&](int peer, int send_tag, int receive_tag) {
      for (int turn = 0; turn < 200; ++turn) {
        const EngineLock::Held held(engine.progress.lock());
        int arrived = -1;
        SendRequest send;
        ReceiveRequest receive;
        world.start_send(send, peer, send_tag, {&turn, sizeof turn}, SendMode::synchronous);
        world.start_receive(receive, peer, receive_tag, {&arrived, sizeof arrived});
        engine.progress.wait_until([&] { return send.is_done; });
        engine.progress.wait_until([&] { return receive.is_done; });
        EXPECT_EQ(arrived, turn);
      }
    };
    const std::array threads{std::jthread(converse, 1 - world.rank(), 0, 0),
                             std::jthread(converse, 1 - world.rank(), 1, 1),
                             std::jthread(converse, world.rank(), 2, 3),
                             std::jthread(converse, world.rank(), 3, 2)};
  });
}

}  // namespace
}  // namespace troupe::testing
