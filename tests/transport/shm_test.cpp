// The real shared-memory transport, between engines in one process.
#include <map>
#include <random>
#include <thread>

#include "transport/shm_fixture.h"

namespace troupe::testing {
namespace {

using Bytes = std::vector<std::byte>;

class SharedMemory : public SharedMemoryFixture {
 protected:
  // These engines sleep as soon as they are idle, so a lost wake-up would hang.
  void stream_between_sleepers() {
    std::vector<std::size_t> sizes{
        0, 24, 25, shm::largest_eager_payload, shm::largest_eager_payload + 1, 3'000'001};
    for (std::mt19937 random(1); sizes.size() < 2000;)
      sizes.push_back(random() % (1U << random() % 17));
    const std::jthread sender([&] {
      for (int number = 0; const std::size_t size : sizes) {
        const Bytes sent = pattern(number++, size);
        SendRequest request;
        world(0).start_send(request, 1, 0, std::span(sent));
        progress(0).wait_until([&] { return request.is_done; });
      }
    });
    for (int number = 0; const std::size_t size : sizes) {
      Bytes arrived(size);
      ReceiveRequest request;
      receive(1, request, arrived);
      progress(1).wait_until([&] { return request.is_done; });
      EXPECT_TRUE(arrived == pattern(number++, size)) << size;
    }
  }
};

TEST_F(SharedMemory, CarriesEverySizeWithFences) {
  connect(false);
  stream_between_sleepers();
}

TEST_F(SharedMemory, CarriesEverySizeWithMembarrier) {
  if (!shm::register_for_membarrier()) GTEST_SKIP() << "this kernel refuses membarrier";
  connect(true);
  stream_between_sleepers();
}

TEST_F(SharedMemory, ServesOneReaderWhileOthersHoldEveryBounceBuffer) {
  connect(false);
  const Bytes sent = pattern(0, 4 << 20);
  std::map<int, SendRequest> sends;
  std::map<int, ReceiveRequest> receives;
  std::map<int, Bytes> arrived;
  for (int reader = 1; reader < 4; ++reader) {
    world(0).start_send(sends[reader], reader, 0, std::span(sent));
    progress(reader).wait_until([&] { return world(reader).probe(0, 0) != nullptr; });
    receive(reader, receives[reader], arrived[reader] = Bytes(sent.size()));
    // The reader has asked for its payload, and now stays away while the writer fills its ring.
    for (int turn = 0; turn < 5000; ++turn) progress(0).advance();
  }
  for (const int reader : {3, 1, 2}) {
    while (!receives.at(reader).is_done) {
      progress(0).advance();
      progress(reader).advance();
    }
    EXPECT_TRUE(arrived[reader] == sent);
  }
}

TEST_F(SharedMemory, KeepsABufferedMessageWhoseSenderHasGone) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 100'000);
  SendRequest send;
  world(0).start_send(send, 1, 0, std::span(sent));
  ASSERT_TRUE(send.is_done);
  end_process(0);
  engine(1).faults.report(world(1).world(), {ErrorClass::peer_lost, "it has left", 0});
  Bytes arrived(sent.size());
  ReceiveRequest request;
  receive(1, request, arrived);
  EXPECT_TRUE(request.is_done && !request.has_failed && arrived == sent);
}

TEST_F(SharedMemory, GetsFromAHeapWhileItsOwnerIsAway) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 3'000'001);
  SendRequest send;
  world(0).start_send(send, 1, 0, allocate(0, sent));
  Bytes arrived(sent.size());
  ReceiveRequest request;
  receive(1, request, arrived);
  progress(1).catch_up();
  EXPECT_TRUE(request.is_done && arrived == sent);
  EXPECT_FALSE(send.is_done);
  progress(0).wait_until([&] { return send.is_done; });
}

TEST_F(SharedMemory, PutsHalfUnlessTheReceiverHasGivenUp) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 1 << 20);
  for (const bool gives_up : {false, true}) {
    SendRequest send;
    world(0).start_send(send, 1, 0, allocate(0, sent));
    const std::span room = allocate(1, Bytes(sent.size()));
    ReceiveRequest request;
    world(1).start_receive(request, 0, 0, room);
    progress(1).advance();
    if (gives_up) close_world(world(1));
    progress(0).catch_up();
    EXPECT_EQ(room.front(), gives_up ? std::byte() : sent.front());
    for (const int rank : {1, 0}) progress(rank).catch_up();
    EXPECT_EQ(send.is_done && std::ranges::equal(room, sent), !gives_up);
    if (gives_up) close_world(world(0));
  }
}

TEST_F(SharedMemory, TakesBackWhatASenderHasNotPutBeforeGoingAway) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 3'000'001);
  // The first three are too few to have shown the cores to be far apart.
  for (const int turns : {0, 1, 2}) {
    SendRequest send;
    world(0).start_send(send, 1, 0, allocate(0, sent));
    const std::span room = allocate(1, Bytes(sent.size()));
    ReceiveRequest request;
    world(1).start_receive(request, 0, 0, room);
    progress(1).advance();
    for (int turn = 0; turn < turns; ++turn) progress(0).advance();
    finish(request, {1});
    EXPECT_TRUE(std::ranges::equal(room, sent)) << turns;
    std::ranges::fill(room, std::byte());
    finish(send, {0});
    EXPECT_TRUE(std::ranges::equal(room, Bytes(sent.size()))) << turns;
  }
}

TEST_F(SharedMemory, CarriesRepliesInAnyOrderInTwoWorlds) {
  connect(false);
  introduce(1);
  const std::vector<Communicator> pair = make_world({&engine(0), &engine(1)}, 1 << 24);
  struct Sent {
    Bytes payload;
    SendRequest request;
  };
  std::array<std::deque<Sent>, 4> unreceived;  // By world and sender.
  std::mt19937 random(1);
  const auto step = [&](std::size_t way, bool may_send) {
    const int sender = static_cast<int>(way % 2);
    const std::vector<Communicator>& ranks = way < 2 ? worlds_ : pair;
    if (may_send && (unreceived[way].empty() || random() % 4 == 0)) {
      Sent& sent = unreceived[way].emplace_back();
      sent.payload = pattern(static_cast<int>(random() % 1000), 4000 + random() % 140'000);
      return ranks[way % 2].start_send(sent.request, 1 - sender, 0, std::span(sent.payload));
    }
    Sent& sent = unreceived[way].front();
    Bytes arrived(sent.payload.size());
    ReceiveRequest request;
    ranks[1 - way % 2].start_receive(request, sender, 0, std::span(arrived));
    finish(request, {0, 1});
    finish(sent.request, {0, 1});
    EXPECT_TRUE(arrived == sent.payload);
    unreceived[way].pop_front();
  };
  for (int turn = 0; turn < 600; ++turn) step(random() % 4, true);
  for (std::size_t way = 0; way < unreceived.size(); ++way) {
    while (!unreceived[way].empty()) step(way, false);
  }
  for (const Communicator& each : pair) close_world(each);
}

TEST_F(SharedMemory, KeepsAReplyWhoseSenderHasGone) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 100'000);
  for (const int sender : {0, 1, 0}) {
    SendRequest send;
    world(sender).start_send(send, 1 - sender, 0, std::span(sent));
    progress(1 - sender).catch_up();
    Bytes arrived(sent.size());
    ReceiveRequest request;
    if (sender == 0 && transport(1).link_to(world(1).partner(0).peer).writer->reply_buffer()) {
      end_process(0);
      engine(1).faults.report(world(1).world(), {ErrorClass::peer_lost, "it has left", 0});
    }
    world(1 - sender).start_receive(request, sender, 0, std::span(arrived));
    EXPECT_TRUE(request.is_done && !request.has_failed && arrived == sent);
  }
  EXPECT_FALSE(ranks_[0].transport);
}

TEST_F(SharedMemory, DoesNotTrustWhatItGetsFromASenderThatHasGivenUp) {
  connect(false);
  introduce(1);
  SendRequest send;
  world(0).start_send(send, 1, 0, allocate(0, pattern(0, 1 << 20)));
  close_world(world(0));
  Bytes arrived(1 << 20);
  ReceiveRequest request;
  receive(1, request, arrived);
  progress(1).catch_up();
  EXPECT_FALSE(request.is_done);
  close_world(world(1));
}

TEST_F(SharedMemory, ClosingAWorldStopsItsTransfersAndSparesTheOther) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 4 << 20);
  for (const Buffer& payload : {Buffer(std::span(sent)), Buffer(allocate(0, sent))}) {
    const std::vector<Communicator> pair = make_world({&engine(0), &engine(1)});
    Bytes dropped(sent.size());
    SendRequest stopped;
    ReceiveRequest starved;
    pair[0].start_send(stopped, 1, 0, payload);
    progress(1).catch_up();
    pair[1].start_receive(starved, 0, 0, std::span(dropped));
    progress(0).catch_up();
    ASSERT_FALSE(stopped.is_done);
    close_world(pair[0]);
    EXPECT_TRUE(stopped.is_done && stopped.has_failed);

    Bytes arrived(sent.size());
    SendRequest send;
    ReceiveRequest request;
    world(0).start_send(send, 1, 0, payload);
    receive(1, request, arrived);
    while (!send.is_done || !request.is_done) {
      progress(0).catch_up();
      progress(1).catch_up();
    }
    EXPECT_TRUE(!send.has_failed && !request.has_failed && arrived == sent);
    EXPECT_FALSE(starved.is_done);
    close_world(pair[1]);
    EXPECT_TRUE(starved.is_done && starved.has_failed);
  }
}

TEST(Heap, ReusesBlocksUnlessTheyAreCondemned) {
  shm::Heap heap;
  constexpr std::size_t bytes = 100'000;
  const auto offset_of = [&](void* block, std::size_t block_count = 1) {
    return heap.offset_of({static_cast<std::byte*>(block), block_count * bytes});
  };
  EXPECT_EQ(heap.allocate(100), nullptr);
  EXPECT_EQ(heap.allocate(SIZE_MAX), nullptr);
  void* first = heap.allocate(bytes);
  void* second = heap.allocate(bytes);
  EXPECT_EQ(offset_of(first), 0);
  EXPECT_GE(offset_of(second), bytes);
  EXPECT_EQ(offset_of(first, 2), shm::nowhere);
  EXPECT_TRUE(heap.release(first));
  EXPECT_FALSE(heap.release(first));
  EXPECT_EQ(heap.allocate(bytes), first);
  heap.retire_blocks_in_use();
  EXPECT_TRUE(heap.release(first) && heap.release(second));
  EXPECT_GE(offset_of(heap.allocate(bytes)), 2 * bytes);
}

TEST_F(SharedMemory, LetsNoSmallMessageOvertakeThoseThatFoundNoRoom) {
  connect(false);
  introduce(1);
  std::vector<SendRequest> sends(shm::wide_cell_count + 1);
  for (SendRequest& send : sends) world(0).start_send(send, 1, 0, {});
  ASSERT_FALSE(sends.back().is_done);
  progress(1).catch_up();
  EXPECT_FALSE(world(0).can_send_inline(1, 0));
  progress(0).catch_up();
  EXPECT_TRUE(world(0).can_send_inline(1, 0));
}

TEST_F(SharedMemory, WritesNoPayloadOverOneThatIsUnread) {
  connect(false);
  introduce(1);
  std::mt19937 random(1);
  std::vector<Bytes> sent(2000);
  std::vector<SendRequest> sends(sent.size());
  for (int number = 0; Bytes & payload : sent) {
    payload = pattern(number, 500 + random() % 300);
    world(0).start_send(sends.at(static_cast<std::size_t>(number++)), 1, 0, std::span(payload));
  }
  // The writer takes back each bit of room as it comes free, and so stays a lap ahead.
  for (const Bytes& payload : sent) {
    Bytes arrived(payload.size());
    ReceiveRequest request;
    receive(1, request, arrived);
    for (progress(0).catch_up(); !request.is_done;) progress(1).advance();
    EXPECT_TRUE(arrived == payload);
  }
}

TEST_F(SharedMemory, HearsFromOthersWhileOnePeerKeepsItBusy) {
  connect(false);
  introduce(1);
  ReceiveRequest other;
  world(1).start_receive(other, 2, 0, {});
  SendRequest first;
  world(2).start_send(first, 1, 0, {});
  SendRequest send;
  for (int turn = 0; turn < 100'000 && !other.is_done; ++turn) {
    world(0).start_send(send, 1, 0, {});
    if (engine(1).messaging.try_receive_inline(world(1).partner(0), {world(1).context(), 0, 0},
                                               [](const auto&... /*message*/) { return true; }))
      continue;
    ReceiveRequest receive;
    world(1).start_receive(receive, 0, 0, {});
    progress(1).wait_until([&] { return receive.is_done; });
  }
  EXPECT_TRUE(other.is_done);
  engine(1).messaging.cancel(other);
}

TEST(CopyStrategy, StreamsOnlyWhileOrdinaryStoresStaySlow) {
  using enum shm::CopyStrategy::Way;
  shm::CopyStrategy strategy(true);
  strategy.note(non_temporal, 2e-7F);
  for (const float seconds : {1e-7F, 9e-6F, 9e-7F}) {
    strategy.note(ordinary, seconds);
    EXPECT_EQ(strategy.best(), ordinary);
  }
  strategy.note(ordinary, 9e-7F);
  EXPECT_EQ(strategy.best(), non_temporal);
  strategy.note(ordinary, 1e-7F);
  EXPECT_EQ(strategy.best(), ordinary);
}

TEST(CopyStrategy, TakesTheStringMoveOnlyWhileItKeepsUp) {
  using enum shm::CopyStrategy::Way;
  shm::CopyStrategy strategy(true);
  const auto note = [&](shm::CopyStrategy::Way way, float seconds) {
    for (int count = 0; count < 3; ++count) strategy.note(way, seconds);
  };
  note(ordinary, 6e-7F);
  note(non_temporal, 3e-7F);
  note(string_move, 3e-7F);
  EXPECT_EQ(strategy.best(), string_move);
  EXPECT_TRUE(strategy.is_reader_far());
  note(ordinary, 1e-7F);
  EXPECT_EQ(strategy.best(), ordinary);
  EXPECT_FALSE(strategy.is_reader_far());
}

TEST(CopyStrategy, FindsNoReaderFarWithoutNonTemporalStores) {
  using enum shm::CopyStrategy::Way;
  shm::CopyStrategy strategy(false);
  strategy.note(non_temporal, 2e-7F);
  for (int count = 0; count < 3; ++count) strategy.note(ordinary, 3e-7F);
  EXPECT_FALSE(strategy.is_reader_far());
  EXPECT_EQ(strategy.best(), ordinary);
}

TEST(CopyStrategy, StreamsAnySizeAndKeepsToItsLines) {
  shm::CopyStrategy strategy(true);
  for (int count = 0; count < 3; ++count) strategy.note(shm::CopyStrategy::ordinary, 2);
  ASSERT_EQ(strategy.best(), shm::CopyStrategy::non_temporal);
  for (std::size_t size = 0; size < 5000; size += 7) {
    const Bytes sent = pattern(0, size);
    alignas(shm::line_bytes) std::array<std::byte, 6000> area;
    area.fill(std::byte{1});
    strategy.fill(area.data(), 0, std::span(sent));
    EXPECT_TRUE(std::ranges::equal(sent, std::span(area).first(size))) << size;
    EXPECT_EQ(area.at(size + -size % shm::line_bytes), std::byte{1}) << size;
  }
}

TEST(Destination, WritesPastTheCacheAtAnyOffset) {
  const Bytes sent = pattern(0, 1000);
  Bytes arrived(sent.size());
  const Destination destination{.buffer = std::span(arrived), .is_non_temporal = true};
  destination.write(0, std::span(sent).first(333));
  destination.write(333, std::span(sent).subspan(333));
  EXPECT_EQ(arrived, sent);
}

TEST_F(SharedMemory, ReportsAPeerThatHasGone) {
  connect(false);
  end_process(1);
  SendRequest send;
  world(0).start_send(send, 1, 0, {});
  progress(0).wait_until([&] { return send.is_done; });
  EXPECT_TRUE(send.has_failed);
  EXPECT_THAT([&] { throw world(0).world().losses.at(0).error(); },
              fails_with(ErrorClass::peer_lost, "rank 1 of the world: it has exited"));
}

}  // namespace
}  // namespace troupe::testing
