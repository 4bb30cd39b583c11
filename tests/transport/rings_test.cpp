// Rings to and from many peers, which share their writer's memory and their reader's polls.
#include <map>
#include <random>
#include <thread>

#include "transport/shm_fixture.h"

namespace troupe::testing {
namespace {

class ManyRings : public SharedMemoryFixture {
 protected:
  static constexpr int rank_count = 32;

  // Messages from rank 0 to one reader, which are checked as they are received.
  struct Sent {
    std::deque<Bytes> payloads;
    std::deque<SendRequest> requests;
  };

  void SetUp() override { connect(false, rank_count); }

  const SendRequest& send(int reader, std::size_t bytes) {
    Sent& sent = sent_[reader];
    const Bytes& payload = sent.payloads.emplace_back(pattern(++send_count_, bytes));
    world(0).start_send(sent.requests.emplace_back(), reader, 0, std::span(payload));
    return sent.requests.back();
  }
  void receive_oldest(int reader) {
    Sent& sent = sent_[reader];
    Bytes arrived(sent.payloads.front().size());
    ReceiveRequest request;
    receive(reader, request, arrived);
    finish(request, {0, reader});
    finish(sent.requests.front(), {0, reader});
    EXPECT_TRUE(arrived == sent.payloads.front()) << reader << ", " << arrived.size();
    sent.payloads.pop_front();
    sent.requests.pop_front();
  }
  void receive_all() {
    for (auto& [reader, sent] : sent_) {
      while (!sent.payloads.empty() && !HasFailure()) receive_oldest(reader);
    }
  }

  // Those from rank 2 up stay away from MPI.
  void hold_all_of_the_segment() {
    for (int reader = 2; reader < rank_count; ++reader) {
      introduce(reader);
      for (int count = 0; count < 16; ++count) send(reader, count < 4 ? 5000 : 4096);
    }
  }

  void stay_idle(int rank) {
    for (int polls = 0; polls < 2000; ++polls) progress(rank).advance();
  }

  std::map<int, Sent> sent_;
  int send_count_ = 0;
};

TEST_F(ManyRings, ServeOneReaderWhileOthersHoldEveryEagerPage) {
  hold_all_of_the_segment();
  ASSERT_FALSE(sent_[rank_count - 1].requests.back().is_done);
  for (const std::size_t bytes : {25UL, shm::own_room_bytes, shm::own_room_bytes + 1, 4096UL,
                                  shm::largest_eager_payload, 1'000'001UL}) {
    for (int count = 0; count < 3; ++count) send(1, bytes);
    for (int count = 0; count < 3; ++count) receive_oldest(1);
  }
  receive_all();
}

TEST_F(ManyRings, DropAMessageThatIsWithdrawnBetweenItsParts) {
  introduce(1);
  hold_all_of_the_segment();
  const std::vector<Communicator> pair = make_world({&engine(0), &engine(1)});
  const Bytes withdrawn = pattern(0, 4000);
  SendRequest stopped;
  pair[0].start_send(stopped, 1, 0, std::span(withdrawn));
  ASSERT_FALSE(stopped.is_done);
  close_world(pair[0]);
  send(1, 3000);
  receive_all();
  EXPECT_EQ(pair[1].probe(0, 0), nullptr);
  close_world(pair[1]);
}

TEST_F(ManyRings, CarryAnySizesToReadersThatComeAndGo) {
  std::mt19937 random(1);
  for (int turn = 0; turn < 6000 && !HasFailure(); ++turn) {
    const auto reader = static_cast<int>(1 + random() % (random() % 2 == 0 ? 3 : rank_count - 1));
    if (sent_[reader].payloads.empty() || random() % 5 < 3) {
      send(reader, random() % (1U << random() % 17));
    } else {
      receive_oldest(reader);
    }
  }
  receive_all();
}

TEST_F(ManyRings, TakeABurstOfSmallMessagesForAReaderThatIsAway) {
  introduce(1);
  for (int count = 0; count < 100; ++count) EXPECT_TRUE(send(1, 200).is_done) << count;
  receive_all();
}

TEST_F(ManyRings, KeepTheUnreadPayloadsOfARingThatHasBeenClosed) {
  introduce(1);
  introduce(2);
  const std::vector<Communicator> pair = make_world({&engine(0), &engine(2)}, 1 << 24);
  ASSERT_TRUE(send(1, 3000).is_done);
  close_world(world(0));
  const Bytes other = pattern(0, 3000);
  for (std::size_t count = 0; count < 2 * shm::eager_page_count; ++count) {
    SendRequest request;
    pair[0].start_send(request, 1, 0, std::span(other));
    finish(request, {0, 2});
  }
  receive_all();
  for (const Communicator& each : pair) close_world(each);
}

TEST_F(ManyRings, AreParkedWhileIdleAndHeardInOnePoll) {
  for (int writer = 1; writer < rank_count; ++writer) introduce(writer);
  for (int writer = 1; writer < rank_count; ++writer) {
    stay_idle(0);
    EXPECT_EQ(transport(0).watched_ring_count(), shm::WatchList::most_idle_rings);
    ReceiveRequest request;
    world(0).start_receive(request, writer, 0, {});
    SendRequest send;
    world(writer).start_send(send, 0, 0, {});
    transport(0).poll();
    EXPECT_TRUE(request.is_done) << writer;
  }
}

TEST_F(ManyRings, ShowTheReadySetToAWriterThatHasNeverBeenSentAnything) {
  for (int round = 0; round < 3; ++round) {
    for (int writer = 1; writer < rank_count; ++writer) {
      ReceiveRequest request;
      world(0).start_receive(request, writer, 0, {});
      SendRequest send;
      world(writer).start_send(send, 0, 0, {});
      transport(0).poll();
      EXPECT_EQ(request.is_done, round == 2) << round << ", " << writer;
      transport(0).poll_rarely({});
      finish(request, {0});
      transport(writer).poll_rarely({});
      stay_idle(0);
    }
  }
}

// Rank 0 sleeps as soon as it is idle, so a lost notice would hang.
TEST_F(ManyRings, WakeTheirReaderWhetherParkedOrNot) {
  for (int writer = 1; writer < rank_count; ++writer) introduce(writer);
  constexpr int message_count = 600;
  const std::jthread writers([&] {
    std::mt19937 random(1);
    for (int count = 0; count < message_count; ++count) {
      const auto writer = static_cast<int>(1 + random() % (rank_count - 1));
      SendRequest send;
      world(writer).start_send(send, 0, 0, {}, SendMode::synchronous);
      progress(writer).wait_until([&] { return send.is_done; });
    }
  });
  for (int count = 0; count < message_count; ++count) {
    if (count % 10 == 0) stay_idle(0);
    ReceiveRequest request;
    world(0).start_receive(request, any, 0, {});
    progress(0).wait_until([&] { return request.is_done; });
  }
  for (int turn = 0; turn < 3; ++turn) progress(0).catch_up();
}

}  // namespace
}  // namespace troupe::testing
