// Engines in one thread, joined by the TCP transport on loopback. An engine that a test does not
// advance is like a process that is computing.
#include <gmock/gmock.h>

#include <deque>
#include <filesystem>
#include <random>

#include "base/archive.h"
#include "support/worlds.h"
#include "transport/tcp/tcp_transport.h"
#include "transport/ucx/ucx_transport.h"

namespace troupe::tcp {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using Words = std::vector<std::uint32_t>;

constexpr std::size_t roomy_limit = 64 << 20;

struct Process {
  explicit Process(std::size_t most_staged_bytes = roomy_limit) {
    card() = {.identity = random_number(), .secret = random_number()};
    card().place.node = card().identity;
    transport.emplace(engine.messaging, engine.peers, engine.pool(),
                      Options{.interfaces = {loopback()}, .silence_limit = 30s});
    engine.messaging.routes.use_stream_transport(&*transport, most_staged_bytes);
  }

  Card& card() { return engine.peers.own_card(); }

  Engine engine;
  std::optional<TcpTransport> transport;
};

Words words_of(std::size_t number, std::size_t count) {
  Words words(count);
  std::iota(words.begin(), words.end(), static_cast<std::uint32_t>(number << 22));
  return words;
}

Buffer buffer_of(const Words& words) { return std::as_bytes(std::span(words)); }

const Communicator& at(const std::vector<Communicator>& world, int rank) {
  return world.at(static_cast<std::size_t>(rank));
}

// A message, with the memory and the request of each end.
struct Transfer {
  Transfer(int tag, std::size_t count)
      : tag(tag), sent(words_of(static_cast<std::size_t>(tag), count)), received(count) {}

  void start_send(const Communicator& from, int to) {
    from.start_send(send, to, tag, buffer_of(sent));
  }
  void start_receive(const Communicator& receiver, int from) {
    receiver.start_receive(receive, from, tag, buffer_of(received));
  }
  bool has_arrived() const {
    return receive.is_done && !receive.has_failed &&
           received == words_of(static_cast<std::size_t>(tag), received.size());
  }

  int tag;
  Words sent;
  Words received;
  SendRequest send;
  ReceiveRequest receive;
};

struct OverTcp : ::testing::Test {
  void start(int count, std::size_t most_staged_bytes = roomy_limit) {
    for (int rank = 0; rank < count; ++rank) processes.emplace_back(most_staged_bytes);
  }

  std::vector<Communicator> form_world() {
    std::vector<Engine*> engines;
    engines.reserve(processes.size());
    for (Process& process : processes) engines.push_back(&process.engine);
    return testing::make_world(engines, roomy_limit);
  }

  // Advances only those ranks. Returns false if it has taken too long.
  bool advance_until(const std::vector<std::size_t>& ranks, const std::function<bool()>& is_met) {
    const Time deadline = std::chrono::steady_clock::now() + 60s;
    while (!is_met()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
      for (const std::size_t rank : ranks) processes[rank].engine.progress.catch_up();
    }
    return true;
  }

  bool have_all_come() const {
    return std::ranges::all_of(transfers,
                               [](const Transfer& each) { return each.receive.is_done; });
  }
  bool have_all_ended() const {
    return have_all_come() &&
           std::ranges::all_of(transfers, [](const Transfer& each) { return each.send.is_done; });
  }
  void expect_all_to_have_arrived() const {
    for (const Transfer& each : transfers) EXPECT_TRUE(each.has_arrived()) << "tag " << each.tag;
  }

  Transfer& add(std::size_t count) {
    return transfers.emplace_back(static_cast<int>(transfers.size()), count);
  }
  void begin(const std::vector<Communicator>& world, std::size_t from, std::size_t count) {
    Transfer& transfer = add(count);
    transfer.start_receive(world[1 - from], static_cast<int>(from));
    transfer.start_send(world[from], static_cast<int>(1 - from));
  }
  void connect(const std::vector<Communicator>& world) {
    for (const std::size_t from : {0U, 1U}) {
      begin(world, from, 1);
      ASSERT_TRUE(advance_until({0, 1}, [&] { return have_all_ended(); }));
    }
  }

  static std::ptrdiff_t count_sockets() {
    return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                                 [](const auto& entry) { return entry.is_socket(); });
  }

  std::deque<Transfer> transfers;  // Before the processes, whose threads may read them.
  std::deque<Process> processes;
};

// The parameters are a seed, and the room for leads that come before their receives.
struct RandomTrafficOverTcp : OverTcp,
                              ::testing::WithParamInterface<std::tuple<unsigned, std::size_t>> {};

TEST_P(RandomTrafficOverTcp, ArrivesWhateverItsSizeAndWheneverItIsReceived) {
  std::mt19937 random(std::get<0>(GetParam()));
  start(3, std::get<1>(GetParam()));
  const std::vector<Communicator> world = form_world();
  // Either side of a copied message, an eager one, a bounce buffer and the longest lead.
  constexpr std::array counts{0U, 1U, 1000U, 1001U, 16'384U, 16'385U, 65'537U, 300'001U};
  constexpr std::size_t beyond_any_lead = 1'200'000;
  const Kernel take_left = [](const std::byte* left, const std::byte* /*right*/, std::byte* result,
                              std::size_t bytes) {
    EXPECT_EQ(bytes % sizeof(std::uint32_t), 0U);
    std::copy_n(left, bytes, result);
  };
  const Words zeros(beyond_any_lead);

  std::vector<std::function<void()>> steps;
  for (int number = 0; number < 60; ++number) {
    Transfer& transfer = add(number % 20 == 0 ? beyond_any_lead : counts.at(random() % 8));
    const auto from = static_cast<int>(random() % 3);
    const auto to = static_cast<int>((static_cast<unsigned>(from) + 1 + random() % 2) % 3);
    if (random() % 4 == 0) transfer.received.resize(random() % (transfer.sent.size() + 1));
    transfer.receive.destination = {buffer_of(transfer.received),
                                    random() % 3 == 0 ? take_left : nullptr,
                                    buffer_of(zeros).data()};
    steps.emplace_back([&, from, to] { transfer.start_send(at(world, from), to); });
    steps.emplace_back([&, from, to] {
      const Communicator& receiver = at(world, to);
      receiver.engine().messaging.start_receive(transfer.receive, receiver.member(from),
                                                {receiver.context(), from, transfer.tag});
    });
  }
  for (int number = 0; number < 300; ++number)
    steps.emplace_back([&] { processes[random() % 3].engine.progress.advance(); });
  std::ranges::shuffle(steps, random);
  for (const auto& step : steps) step();

  ASSERT_TRUE(advance_until({0, 1, 2}, [&] { return have_all_ended(); }));
  expect_all_to_have_arrived();
}

INSTANTIATE_TEST_SUITE_P(, RandomTrafficOverTcp,
                         ::testing::Combine(::testing::Range(1U, 5U),
                                            ::testing::Values(0, 1 << 20, roomy_limit)));

TEST_F(OverTcp, ABurstArrivesWhileItsSenderComputes) {
  start(2);
  const std::vector<Communicator> world = form_world();
  connect(world);
  for (const std::size_t count : {2U, 750U, 5000U}) {
    const std::size_t first = transfers.size();
    for (int number = 0; number < 45; ++number) add(count).start_receive(world[1], 0);
    for (std::size_t index = first; index < transfers.size(); ++index)
      transfers[index].start_send(world[0], 1);
    ASSERT_TRUE(advance_until({1}, [&] { return have_all_come(); }));
  }
  expect_all_to_have_arrived();
}

TEST_F(OverTcp, SoDoLargeMessagesThatOverfillTheSocketAndASmallOneBehindThem) {
  start(2);
  const std::vector<Communicator> world = form_world();
  connect(world);
  for (const std::size_t count : {65'536U, 900'000U, 1U}) begin(world, 0, count);
  ASSERT_TRUE(advance_until({1}, [&] { return have_all_come(); }));
  expect_all_to_have_arrived();
}

TEST_F(OverTcp, AFirstMessageNeedsNeitherEndToWaitForTheOther) {
  start(2);
  const std::vector<Communicator> world = form_world();
  begin(world, 0, 10'000);
  ASSERT_TRUE(advance_until({0}, [&] { return transfers.front().send.is_done; }));
  ASSERT_TRUE(advance_until({1}, [&] { return have_all_come(); }));
  expect_all_to_have_arrived();
}

TEST_F(OverTcp, PeersThatCallEachOtherAtOnceEndUpWithOneConnection) {
  start(2);
  const std::ptrdiff_t before = count_sockets();
  const std::vector<Communicator> world = form_world();
  // Unlike a send, this calls without first looking for the peer's call.
  for (const int rank : {0, 1}) {
    const Communicator& member = at(world, rank);
    EXPECT_EQ(member.engine().messaging.routes.describe(member.member(1 - rank)), "TCP over lo");
  }
  for (const std::size_t count : {1U, 100'000U, 2U}) {
    begin(world, 0, count);
    begin(world, 1, count);
  }
  ASSERT_TRUE(advance_until({0, 1}, [&] { return have_all_ended(); }));
  expect_all_to_have_arrived();
  EXPECT_TRUE(advance_until({0, 1}, [&] { return count_sockets() == before + 2; }));
}

TEST_F(OverTcp, WhatHasGoneToAStrangerIsSentAgainToThePeer) {
  start(2);
  Card& card = processes[1].card();
  const Descriptor stranger(listen_at({"127.0.0.2", card.tcp_port}));
  ASSERT_TRUE(stranger);
  card.tcp_hosts.insert(card.tcp_hosts.begin(), "127.0.0.2");
  const std::vector<Communicator> world = form_world();
  for (const std::size_t count : {1U, 100'000U, 2U}) begin(world, 0, count);

  ASSERT_TRUE(advance_until({0}, [&] {
    const Descriptor call(accept(stranger.get(), nullptr, nullptr));
    return call && write_all(call.get(), "HTTP/1.0 400 Bad Request\r\n\r\n");
  }));
  ASSERT_TRUE(advance_until({0, 1}, [&] { return have_all_ended(); }));
  expect_all_to_have_arrived();
}

TEST_F(OverTcp, ClosingAWorldFreesItsBuffersAndSparesTheNextWorld) {
  start(2);
  const std::ptrdiff_t before = count_sockets();
  for (const std::size_t first_to_close : {0U, 1U, 0U}) {
    const std::vector<Communicator> world = form_world();
    connect(world);
    // Neither end advances, so these stay part way.
    std::deque<Transfer> cut_short;
    for (const int from : {0, 1, 0, 1}) {
      Transfer& transfer = cut_short.emplace_back(std::ssize(cut_short), 500'000);
      transfer.start_receive(at(world, 1 - from), from);
      transfer.start_send(at(world, from), 1 - from);
    }
    testing::close_world(world[first_to_close]);
    for (std::size_t index = first_to_close; index < cut_short.size(); index += 2) {
      EXPECT_TRUE(cut_short[index].send.is_done);
      std::ranges::fill(cut_short[index].sent, 0);
    }
    Transfer& last = cut_short[2 + first_to_close];
    ASSERT_TRUE(advance_until({0, 1}, [&] { return last.receive.is_done; }));
    EXPECT_TRUE(last.has_arrived());
    testing::close_world(world[1 - first_to_close]);
  }
  expect_all_to_have_arrived();
  EXPECT_TRUE(advance_until({0, 1}, [&] { return count_sockets() == before; }));
}

TEST_F(OverTcp, AMessageThatCrossesAGoodbyeIsNotLost) {
  start(2);
  const std::vector<Communicator> old_world = form_world();
  connect(old_world);
  testing::close_world(old_world[0]);
  const std::vector<Communicator> world = form_world();
  for (const std::size_t from : {0U, 1U, 0U, 1U}) begin(world, from, 100'000);
  ASSERT_TRUE(advance_until({0, 1}, [&] { return have_all_ended(); }));
  expect_all_to_have_arrived();
}

TEST_F(OverTcp, WhatAPeerHasSentOutlastsItAndThenItIsLost) {
  start(2);
  const std::vector<Communicator> world = form_world();
  connect(world);
  for (int number = 0; number < 20; ++number) begin(world, 0, 1);
  ASSERT_TRUE(advance_until({0}, [&] { return transfers.back().send.is_done; }));
  Transfer never_sent(-2, 1);
  never_sent.start_receive(world[1], 0);
  processes[0].engine.messaging.routes.use_stream_transport(nullptr);
  processes[0].transport.reset();

  ASSERT_TRUE(advance_until({1}, [&] { return never_sent.receive.is_done; }));
  expect_all_to_have_arrived();
  EXPECT_TRUE(never_sent.receive.has_failed);
  EXPECT_THAT(world[1].world().losses.at(0).text, HasSubstr("cannot reach rank 0"));
}

TEST_F(OverTcp, AnEngineThatHasBrokenDownReadsNoSendBufferAgain) {
  start(2);
  const std::vector<Communicator> world = form_world();
  connect(world);
  begin(world, 0, 1'000'000);
  Transfer& transfer = transfers.back();
  std::ranges::fill(transfer.received, 1);
  processes[0].engine.progress.abandon_requests();
  std::ranges::fill(transfer.sent, 0);
  // The socket now has room again, for a transport that would write as it is destroyed.
  for (int turn = 0; turn < 100; ++turn) processes[1].engine.progress.catch_up();
  processes[0].engine.messaging.routes.use_stream_transport(nullptr);
  processes[0].transport.reset();

  ASSERT_TRUE(advance_until({1}, [&] { return transfer.receive.is_done; }));
  const Words whole = words_of(static_cast<std::size_t>(transfer.tag), transfer.sent.size());
  const auto written = std::ranges::mismatch(transfer.received, whole).in1;
  EXPECT_EQ(transfer.receive.has_failed, written != transfer.received.end());
  EXPECT_LE(std::count_if(written, transfer.received.end(), [](auto word) { return word != 1; }),
            1);
}

TEST_F(OverTcp, OnlyPeersThatBothHaveUcxUseIt) {
  start(3);
  std::deque<ucx::UcxTransport> others;
  for (const std::size_t rank : {0U, 1U}) {
    Engine& engine = processes[rank].engine;
    ucx::UcxTransport& other =
        others.emplace_back(engine.messaging, engine.peers, engine.pool(),
                            ucx::WorkerOptions{{.interfaces = {loopback()}}, 30s});
    engine.peers.own_card().network_address = to_bytes(other.worker().address());
    engine.messaging.routes.use_network_transport(&other);
  }
  const std::vector<Communicator> world = form_world();
  for (const auto& [from, to] : {std::pair(0, 1), {1, 0}, {0, 2}, {2, 1}}) {
    Transfer& transfer = add(100'000);
    transfer.start_receive(at(world, to), from);
    transfer.start_send(at(world, from), to);
    ASSERT_TRUE(advance_until({0, 1, 2}, [&] { return have_all_ended(); }));
    for (const auto& [own, other] : {std::pair(from, to), {to, from}}) {
      EXPECT_THAT(at(world, own).engine().messaging.routes.describe(at(world, own).member(other)),
                  ::testing::StartsWith(from + to == 1 ? "UCX" : "TCP"));
    }
  }
  expect_all_to_have_arrived();
  EXPECT_TRUE(advance_until({0, 1, 2}, [&] { return others[0].flush() && others[1].flush(); }));
}

struct TcpBatch : ::testing::Test {
  using enum Batch::Verdict;

  Batch::Verdict send_after(Duration pause) {
    now += pause;
    const Batch::Verdict verdict = batch.add(bursts.number_at(now), now, 64);
    if (verdict == write) batch.note_write(now);
    return verdict;
  }
  // Returns how many of them have been written at once.
  int send_burst(int length) {
    int written = 0;
    for (int number = 0; number < length; ++number) written += send_after(0us) == write ? 1 : 0;
    return written;
  }
  void poll() {
    bursts.end();
    batch.note_write(now);
  }

  Bursts bursts;
  Batch batch;
  Time now = Time() + 1s;
};

TEST_F(TcpBatch, HoldsNothingThatFollowsAPauseOrAPoll) {
  for (int number = 0; number < 20; ++number) EXPECT_EQ(send_after(50us), write);
  for (int number = 0; number < 20; ++number) {
    poll();
    EXPECT_EQ(send_burst(4), 4);
  }
  EXPECT_EQ(send_after(1us), begin_hold);
  EXPECT_EQ(batch.deadline(), now + longest_hold);
  EXPECT_EQ(send_after(1us), hold);
}

TEST_F(TcpBatch, HoldsNoMoreThanAPacket) { EXPECT_EQ(send_burst(3004), 4 + 3); }

TEST_F(TcpBatch, HoldsSoonerOnlyWhileThatPays) {
  for (const auto& [length, written] : {std::pair(50, 4), {50, 1}, {2, 1}, {2, 2}}) {
    EXPECT_EQ(send_burst(length), written);
    poll();
  }
  EXPECT_EQ(send_burst(50), 4);
  now += 1ms;
  EXPECT_EQ(send_burst(50), 8);
}

}  // namespace
}  // namespace troupe::tcp
