// The real shared-memory transport, between engines in one process.
#include <random>
#include <thread>

#include "support/cluster.h"
#include "support/errors.h"
#include "transport/shm/shm_transport.h"

namespace troupe::testing {
namespace {

using Bytes = std::vector<std::byte>;
constexpr Envelope envelope{};

class SharedMemory : public ::testing::Test {
 protected:
  struct Rank final : Directory {
    const Card& card_of(PeerId peer) override { return cards->at(peer); }
    std::uint64_t own_name() override { return self; }
    std::optional<PeerId> peer_named(std::uint64_t name) override {
      return static_cast<PeerId>(name);
    }

    const std::vector<Card>* cards = nullptr;
    PeerId self = 0;
    Engine engine;
  };

  void connect(bool has_membarrier) {
    for (PeerId self = 0; Rank & rank : ranks_) {
      cards_.push_back({random_number(), random_number(), {}, has_membarrier});
      rank.cards = &cards_;
      rank.self = self++;
      rank.engine.connect({.directory = &rank,
                           .self = rank.self,
                           .peer_count = ranks_.size(),
                           .within_node = std::make_unique<shm::ShmTransport>(
                               rank.engine, rank, cards_.back(), rank.engine.heap),
                           .unexpected_limit = 1 << 24});
    }
  }
  Engine& engine(PeerId rank) { return ranks_.at(rank).engine; }

  void receive(PeerId rank, ReceiveRequest& request, Bytes& into) {
    request.destination = {std::span(into)};
    engine(rank).start_receive(request, 0, envelope);
  }

  // Makes the rings between rank 0 and that one.
  void introduce(PeerId other) {
    SendRequest send;
    ReceiveRequest receive;
    engine(0).start_send(send, other, envelope, {}, SendMode::synchronous);
    engine(other).start_receive(receive, 0, envelope);
    while (!send.is_done || !receive.is_done) {
      engine(0).catch_up();
      engine(other).catch_up();
    }
  }
  std::span<std::byte> allocate(PeerId rank, const Bytes& contents) {
    auto* block = static_cast<std::byte*>(engine(rank).heap().allocate(contents.size()));
    std::ranges::copy(contents, block);
    return {block, contents.size()};
  }

  // These engines sleep as soon as they are idle, so a lost wake-up would hang.
  void stream_between_sleepers() {
    std::vector<std::size_t> sizes{0,        24, 25, shm::largest_spill, shm::largest_spill + 1,
                                   3'000'001};
    for (std::mt19937 random(1); sizes.size() < 2000;)
      sizes.push_back(random() % (1U << random() % 17));
    const std::jthread sender([&] {
      for (int number = 0; const std::size_t size : sizes) {
        const Bytes sent = pattern(number++, size);
        SendRequest request;
        engine(0).start_send(request, 1, envelope, std::span(sent));
        engine(0).wait_until([&] { return request.is_done; });
      }
    });
    for (int number = 0; const std::size_t size : sizes) {
      Bytes arrived(size);
      ReceiveRequest request;
      receive(1, request, arrived);
      engine(1).wait_until([&] { return request.is_done; });
      EXPECT_TRUE(arrived == pattern(number++, size)) << size;
    }
  }

  std::vector<Card> cards_;
  std::array<Rank, 4> ranks_;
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

TEST_F(SharedMemory, ServesOneReaderWhileOthersHoldEverySlot) {
  connect(false);
  const Bytes sent = pattern(0, 4 << 20);
  std::array<SendRequest, 4> sends;
  std::array<ReceiveRequest, 4> receives;
  std::vector<Bytes> arrived(4, Bytes(sent.size()));
  for (PeerId reader = 1; reader < 4; ++reader) {
    engine(0).start_send(sends.at(reader), reader, envelope, std::span(sent));
    engine(reader).wait_until([&] { return engine(reader).probe(envelope) != nullptr; });
    receive(reader, receives.at(reader), arrived[reader]);
    // The reader has asked for its payload, and now stays away while the writer fills its ring.
    for (int turn = 0; turn < 5000; ++turn) engine(0).progress();
  }
  for (const PeerId reader : {3U, 1U, 2U}) {
    while (!receives.at(reader).is_done) {
      engine(0).progress();
      engine(reader).progress();
    }
    EXPECT_TRUE(arrived[reader] == sent);
  }
}

TEST_F(SharedMemory, KeepsAParcelWhoseSenderHasGone) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 100'000);
  SendRequest send;
  engine(0).start_send(send, 1, envelope, std::span(sent));
  ASSERT_TRUE(send.is_done);
  engine(0).disconnect(0, {});
  engine(1).fail_world(0, {ErrorClass::peer_lost, "it has left", 0});
  Bytes arrived(sent.size());
  ReceiveRequest request;
  receive(1, request, arrived);
  EXPECT_TRUE(request.is_done && !request.has_failed && arrived == sent);
}

TEST_F(SharedMemory, CopiesAnEditionInOnceForAllItsReaders) {
  connect(false);
  const Bytes first = pattern(0, 100'000);
  const Bytes second = pattern(1, first.size());
  for (PeerId reader = 1; reader < 4; ++reader) {
    introduce(reader);
    // Only a test would give other bytes the same payload_id.
    SendRequest send;
    send.payload_id = reader < 3 ? 7 : 8;
    engine(0).start_send(send, reader, envelope, std::span(reader == 1 ? first : second));
    Bytes arrived(first.size());
    ReceiveRequest request;
    receive(reader, request, arrived);
    engine(reader).wait_until([&] { return request.is_done; });
    EXPECT_TRUE(arrived == (reader < 3 ? first : second)) << reader;
  }
}

TEST_F(SharedMemory, BorrowsFromAHeapWhileItsOwnerIsAway) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 3'000'001);
  SendRequest send;
  engine(0).start_send(send, 1, envelope, allocate(0, sent));
  Bytes arrived(sent.size());
  ReceiveRequest request;
  receive(1, request, arrived);
  engine(1).catch_up();
  EXPECT_TRUE(request.is_done && arrived == sent);
  EXPECT_FALSE(send.is_done);
  engine(0).wait_until([&] { return send.is_done; });
}

TEST_F(SharedMemory, PlacesHalfUnlessTheReceiverHasGivenUp) {
  connect(false);
  introduce(1);
  const Bytes sent = pattern(0, 1 << 20);
  for (const bool gives_up : {false, true}) {
    SendRequest send;
    engine(0).start_send(send, 1, envelope, allocate(0, sent));
    const std::span room = allocate(1, Bytes(sent.size()));
    ReceiveRequest request;
    request.destination = {room};
    engine(1).start_receive(request, 0, envelope);
    engine(1).catch_up();
    EXPECT_TRUE(!request.is_done && room.front() == std::byte() && room.back() == sent.back());
    if (gives_up) engine(1).disconnect(0, {});
    for (const PeerId rank : {0U, 1U, 0U}) engine(rank).catch_up();
    EXPECT_EQ(room.front(), gives_up ? std::byte() : sent.front());
    EXPECT_EQ(send.is_done, !gives_up);
    if (gives_up) engine(0).disconnect(0, {});
  }
}

TEST_F(SharedMemory, DoesNotTrustWhatItBorrowsFromASenderThatHasGivenUp) {
  connect(false);
  introduce(1);
  SendRequest send;
  engine(0).start_send(send, 1, envelope, allocate(0, pattern(0, 1 << 20)));
  engine(0).disconnect(0, {});
  Bytes arrived(1 << 20);
  ReceiveRequest request;
  receive(1, request, arrived);
  engine(1).catch_up();
  EXPECT_FALSE(request.is_done);
  engine(1).disconnect(0, {});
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
  heap.condemn();
  EXPECT_TRUE(heap.release(first) && heap.release(second));
  EXPECT_GE(offset_of(heap.allocate(bytes)), 2 * bytes);
}

TEST_F(SharedMemory, LetsNoSmallMessageOvertakeThoseThatFoundNoRoom) {
  connect(false);
  introduce(1);
  std::vector<SendRequest> sends(shm::cell_count + 1);
  for (SendRequest& send : sends) engine(0).start_send(send, 1, envelope, {});
  ASSERT_FALSE(sends.back().is_done);
  engine(1).catch_up();
  EXPECT_FALSE(engine(0).can_send_inline(1, 0, 0));
  engine(0).catch_up();
  EXPECT_TRUE(engine(0).can_send_inline(1, 0, 0));
}

TEST_F(SharedMemory, PadsNoSampleOverWhatIsUnread) {
  connect(false);
  introduce(1);
  std::mt19937 random(1);
  std::vector<Bytes> sent(2000);
  std::vector<SendRequest> sends(sent.size());
  for (int number = 0; Bytes & payload : sent) {
    payload = pattern(number, 500 + random() % 300);
    engine(0).start_send(sends.at(static_cast<std::size_t>(number++)), 1, envelope,
                         std::span(payload));
  }
  // The writer takes back each bit of room as it comes free, and so stays a lap ahead.
  for (const Bytes& payload : sent) {
    Bytes arrived(payload.size());
    ReceiveRequest request;
    receive(1, request, arrived);
    for (engine(0).catch_up(); !request.is_done;) engine(1).progress();
    EXPECT_TRUE(arrived == payload);
  }
}

TEST_F(SharedMemory, HearsFromOthersWhileOnePeerKeepsItBusy) {
  connect(false);
  introduce(1);
  ReceiveRequest other;
  engine(1).start_receive(other, 2, {.source = 2});
  SendRequest send;
  engine(2).start_send(send, 1, {.source = 2}, {});
  for (int turn = 0; turn < 100'000 && !other.is_done; ++turn) {
    engine(0).start_send(send, 1, envelope, {});
    if (engine(1).try_receive_inline(0, envelope, [](const auto&... /*message*/) { return true; }))
      continue;
    ReceiveRequest receive;
    engine(1).start_receive(receive, 0, envelope);
    engine(1).wait_until([&] { return receive.is_done; });
  }
  EXPECT_TRUE(other.is_done);
  engine(1).cancel(other);
}

TEST(Filler, StreamsOnlyWhileOrdinaryStoresStaySlow) {
  using enum shm::Filler::Way;
  shm::Filler filler;
  filler.note(streaming, 2e-7F);
  for (const float seconds : {1e-7F, 9e-6F, 9e-7F}) {
    filler.note(ordinary, seconds);
    EXPECT_EQ(filler.best(), ordinary);
  }
  filler.note(ordinary, 9e-7F);
  EXPECT_EQ(filler.best(), streaming);
  filler.note(ordinary, 1e-7F);
  EXPECT_EQ(filler.best(), ordinary);
}

TEST(Filler, StreamsAnySizeAndKeepsToItsLines) {
  shm::Filler filler;
  for (int count = 0; count < 3; ++count) filler.note(shm::Filler::ordinary, 2);
  ASSERT_EQ(filler.best(), shm::Filler::streaming);
  for (std::size_t size = 0; size < 5000; size += 7) {
    const Bytes sent = pattern(0, size);
    alignas(shm::line_bytes) std::array<std::byte, 6000> area;
    area.fill(std::byte{1});
    filler.fill(area.data(), 0, std::span(sent));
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
  engine(1).disconnect(0, {});
  SendRequest send;
  engine(0).start_send(send, 1, envelope, {});
  engine(0).wait_until([&] { return send.is_done; });
  EXPECT_TRUE(send.has_failed);
  EXPECT_THAT([&] { throw engine(0).losses_in(0).at(0).error(); },
              fails_with(ErrorClass::peer_lost, "rank 1 of the world: it has exited"));
}

}  // namespace
}  // namespace troupe::testing
