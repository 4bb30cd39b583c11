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
      rank.engine.connect(
          {.directory = &rank,
           .self = rank.self,
           .peer_count = ranks_.size(),
           .within_node = std::make_unique<shm::ShmTransport>(rank.engine, rank, cards_.back()),
           .unexpected_limit = 1 << 24});
    }
  }
  Engine& engine(PeerId rank) { return ranks_.at(rank).engine; }

  void receive(PeerId rank, ReceiveRequest& request, Bytes& into) {
    request.destination = {std::span(into)};
    engine(rank).start_receive(request, 0, envelope);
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

TEST(SlotFiller, StreamsOnlyWhileOrdinaryStoresStaySlow) {
  using enum shm::SlotFiller::Way;
  shm::SlotFiller filler;
  filler.note(streaming, 2e-10F);
  for (const float cost : {1e-10F, 9e-9F, 9e-10F}) {
    filler.note(ordinary, cost);
    EXPECT_EQ(filler.best(), ordinary);
  }
  filler.note(ordinary, 9e-10F);
  EXPECT_EQ(filler.best(), streaming);
  filler.note(ordinary, 1e-10F);
  EXPECT_EQ(filler.best(), ordinary);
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
