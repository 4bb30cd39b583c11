// Receivers that read their sender's private memory. Both are in this process.
#include <sys/mman.h>

#include <random>

#include "rendezvous/offer.h"
#include "transport/shm_fixture.h"

namespace troupe::testing {
namespace {

using namespace std::chrono_literals;
using rendezvous::ProtocolId;

class CrossMemory : public SharedMemoryFixture {
 protected:
  static constexpr std::size_t large = 2'000'000;

  void SetUp() override {
    if (!shm::may_call_process_vm_readv()) GTEST_SKIP() << "this kernel refuses process_vm_readv";
    connect(false);
    introduce(1);
  }

  PeerId sender() { return world(1).partner(0).peer; }
  void make_it_measure_quicker() {
    rendezvous::Timings& timings = engine(1).messaging.rendezvous.timings();
    timings.note(sender(), ProtocolId::two_copy, large, 1s);
    timings.note(sender(), ProtocolId::cross_memory, large, 1ms);
  }
  // For longer than a receiver waits for its sender.
  void advance_receiver_alone() {
    for (int turn = 0; turn < 30; ++turn) {
      transport(1).poll_rarely(Time() + turn * 1s);
      progress(1).catch_up();
    }
  }
  void expect_to_arrive_with_sender_away(const Buffer& payload, const Buffer& room) {
    SendRequest send;
    world(0).start_send(send, 1, 0, payload, SendMode::synchronous);
    ReceiveRequest request;
    world(1).start_receive(request, 0, 0, room);
    finish(request, {1});
    Bytes sent(std::min(payload.size(), room.size()));
    Bytes arrived(sent.size());
    payload.read(0, sent);
    room.read(0, arrived);
    EXPECT_TRUE(arrived == sent) << sent.size();
    EXPECT_FALSE(send.is_done);
    finish(send, {0});
  }
};

TEST_F(CrossMemory, ReadsAnySizeIntoAnyRoomWhileTheSenderIsAway) {
  const Bytes sent = pattern(0, large);
  Layout spaced;
  spaced.append_runs(0, large / 8, 16, 8);
  for (const std::size_t bytes : {0UL, 1UL, rendezvous::OfferReader::most_bytes_a_turn, large}) {
    Bytes room(2 * large);
    const std::span payload = std::span(sent).first(bytes);
    expect_to_arrive_with_sender_away(payload, Buffer(room.data(), 1, 0, spaced));
    expect_to_arrive_with_sender_away(payload, std::span(room).first(bytes / 2));
    expect_to_arrive_with_sender_away(payload, std::span(room));
  }
}

TEST_F(CrossMemory, ReadsAStridedPayloadWhileTheSenderIsAway) {
  const Bytes memory = pattern(0, 16'000'000);
  auto record = std::make_shared<Layout>();
  record->append_run(12, 5);
  record->append_run(0, 3);
  for (const std::ptrdiff_t stride : {20, 5000, -20}) {
    Layout records;
    records.append(0, 1500, stride, record);
    const Buffer all(&memory[100'000], stride == 5000 ? 2 : 60, 40'000, records);
    Bytes room(all.size());
    expect_to_arrive_with_sender_away(all.slice(7, all.size() - 9), std::span(room));
  }
}

// The sender overwrites its buffer as soon as it may, and adding a part twice would show.
TEST_F(CrossMemory, ReducesEachByteOnceWhileTheSenderComesAndGoes) {
  const Bytes original = pattern(0, large);
  const Bytes operand = pattern(1, large);
  const Kernel add = find_scalar_kernel(ReduceOp::sum, Element::uint8);
  Bytes expected(large);
  add(original.data(), operand.data(), expected.data(), large);
  for (unsigned seed = 0; seed < 30; ++seed) {
    std::mt19937 random(seed);
    Bytes sent = original;
    Bytes sum = operand;
    SendRequest send;
    world(0).start_send(send, 1, 0, std::span(sent));
    ReceiveRequest request;
    request.destination = {.kernel = add, .operand = sum.data()};
    receive(1, request, sum);
    for (int turn = 0; turn < 10'000 && !(send.is_done && request.is_done); ++turn) {
      for (auto count = random() % (3U << seed % 5); count > 0; --count) progress(0).advance();
      if (send.is_done) std::memset(sent.data(), 0, large);
      for (auto count = random() % 70; count > 0; --count) {
        if (random() % 16 == 0) transport(1).poll_rarely(Time() + count * 1ms);
        if (!transport(1).poll() && random() % 4 == 0) break;
      }
    }
    ASSERT_TRUE(send.is_done && request.is_done && sum == expected) << "seed " << seed;
  }
}

TEST_F(CrossMemory, IsUsedAtOnceWhereItMeasuresQuicker) {
  make_it_measure_quicker();
  const Bytes sent = pattern(0, large);
  SendRequest send;
  world(0).start_send(send, 1, 0, std::span(sent));
  Bytes arrived(large);
  ReceiveRequest request;
  receive(1, request, arrived);
  while (transport(1).poll()) continue;
  EXPECT_TRUE(request.is_done && arrived == sent);
  finish(send, {0});
}

TEST_F(CrossMemory, StopsReadingASendThatHasBeenWithdrawn) {
  for (const bool is_quicker : {false, true}) {
    if (is_quicker) make_it_measure_quicker();
    const std::vector<Communicator> pair = make_world({&engine(0), &engine(1)});
    Bytes sent(large, std::byte{1});
    SendRequest send;
    pair[0].start_send(send, 1, 0, std::span(sent));
    Bytes arrived(large);
    ReceiveRequest request;
    pair[1].start_receive(request, 0, 0, std::span(arrived));
    for (int turn = 0; turn < 100 && arrived.front() == std::byte(); ++turn) {
      transport(1).poll_rarely(Time() + turn * 1s);
      transport(1).poll();
    }
    ASSERT_EQ(arrived.front(), std::byte{1});
    close_world(pair[0]);
    std::memset(sent.data(), 2, large);
    advance_receiver_alone();
    EXPECT_FALSE(request.is_done);
    EXPECT_EQ(std::memchr(arrived.data(), 2, large), nullptr);
    close_world(pair[1]);
  }
}

TEST_F(CrossMemory, DoesNotReadASenderWhoseEngineHasBrokenDown) {
  const Bytes sent = pattern(0, large);
  SendRequest send;
  world(0).start_send(send, 1, 0, std::span(sent));
  progress(0).abandon_requests();
  Bytes arrived(large);
  ReceiveRequest request;
  receive(1, request, arrived);
  advance_receiver_alone();
  EXPECT_TRUE(!request.is_done && arrived == Bytes(large));
  close_world(world(1));
}

// As if the sender's pid now belonged to another process, with an offer at the same address.
TEST_F(CrossMemory, TrustsOnlyTheOfferOfThatSenderAndThatSend) {
  const Bytes sent = pattern(0, 100);
  const auto can_open = [&](int owner, rendezvous::Handle send) {
    const rendezvous::Offer offer({sent.data(), sent.size()}, engine(owner).peers.own_card(), send);
    return rendezvous::OfferReader::open(transport(1), sender(), {100, 7, offer.address()}) !=
           nullptr;
  };
  EXPECT_TRUE(can_open(0, 7));
  EXPECT_FALSE(can_open(2, 7));
  EXPECT_FALSE(can_open(0, 8));
}

TEST_F(CrossMemory, LeavesToTheSenderWhatTheKernelCannotRead) {
  make_it_measure_quicker();
  const shm::Mapping<std::byte> memory(
      static_cast<std::byte*>(shm::map_memory(shm::create_memory("sent", large), large)),
      shm::Unmap{large});
  const Bytes sent = pattern(0, large);
  std::ranges::copy(sent, memory.get());
  SendRequest send;
  world(0).start_send(send, 1, 0, std::span(memory.get(), large));
  ASSERT_EQ(mprotect(memory.get() + (1 << 20), 1, PROT_NONE), 0);
  Bytes arrived(large);
  ReceiveRequest request;
  receive(1, request, arrived);
  advance_receiver_alone();
  EXPECT_FALSE(request.is_done);
  ASSERT_EQ(mprotect(memory.get(), large, PROT_READ), 0);
  finish(request, {0, 1});
  finish(send, {0});
  EXPECT_TRUE(arrived == sent);
}

TEST(Timings, KeepToTheQuickerProtocolAndNoticeAChange) {
  constexpr std::size_t bytes = 1 << 20;
  rendezvous::Timings timings;
  const auto count_cross_memory = [&](Duration two_copy, Duration cross_memory) {
    int count = 0;
    for (int turn = 0; turn < 2000; ++turn) {
      const bool is_used = timings.should_use_cross_memory(1, bytes);
      timings.note(1, is_used ? ProtocolId::cross_memory : ProtocolId::two_copy, bytes,
                   is_used ? cross_memory : two_copy);
      count += is_used ? 1 : 0;
    }
    return count;
  };
  EXPECT_LT(count_cross_memory(30us, 80us), 20);
  EXPECT_GT(count_cross_memory(60us, 25us), 1700);
  EXPECT_FALSE(timings.should_use_cross_memory(2, bytes));
  EXPECT_LT(count_cross_memory(30us, 80us), 20);
}

}  // namespace
}  // namespace troupe::testing
