// What each transport refuses, and that it goes on serving its members.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <chrono>
#include <filesystem>

#include "base/archive.h"
#include "transport/shm/handshake.h"
#include "transport/shm/shm_transport.h"
#include "transport/ucx/ucx_transport.h"

namespace troupe {
namespace {

using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

// Rank 1 of a job of two, in which both have the same card.
struct Stranger : ::testing::Test, Peers::Job, Transport::Listener, NetworkTransport::GetListener {
  Stranger() {
    card = {random_number(), random_number()};
    route.peer = peers.add(*this).front();
    peers.use(route.peer);
  }

  int rank() const final { return 1; }
  int size() const final { return 2; }
  std::uint64_t first_name() final { return 0; }
  Card fetch_card(int /*rank*/) final { return card; }

  bool on_message(PeerId /*peer*/, const Header& /*header*/,
                  std::span<const std::byte> /*payload*/) override {
    return ++arrivals > 0;
  }
  void on_exposed(PeerId /*peer*/, const Header& /*header*/,
                  NetworkTransport::Key /*key*/) override {
    ++arrivals;
  }
  void on_sent(Outgoing& /*outgoing*/) override {}
  void on_got(NetworkTransport::Get& /*get*/) override {}
  void on_lost(PeerId /*peer*/, std::string reason) override { losses += reason; }
  void on_exhausted(std::optional<PeerId> /*peer*/, std::string reason) override {
    losses += reason;
  }

  void expect_one_message_to_pass(Transport& transport) {
    transport.send(route, message);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (arrivals == 0 && std::chrono::steady_clock::now() < deadline) {
      transport.poll_rarely(Clock::steady().now());
      transport.poll();
    }
    EXPECT_EQ(arrivals, 1);
    EXPECT_EQ(losses, "");
  }

  Peers peers;
  Card& card = peers.own_card();
  Route route;
  Outgoing message;
  int arrivals = 0;
  std::string losses;
};

struct StrangerOnTheNode : Stranger {
  void SetUp() override { CaptureStderr(); }

  void expect_refusal(const std::string& why) {
    transport.poll_rarely(Clock::steady().now());
    expect_one_message_to_pass(transport);
    EXPECT_EQ(GetCapturedStderr(),
              why.empty() ? "" : "troupe: refused a connection for shared memory: " + why + "\n");
  }

  Descriptor call_as(const std::string& own_address) const {
    Descriptor caller(socket(AF_UNIX, SOCK_STREAM, 0));
    if (!own_address.empty())
      at_abstract_address(fmt::format("{} {}", own_address, random_number()), bind, caller);
    EXPECT_EQ(at_abstract_address(fmt::format("troupe-{:016x}", card.identity), connect, caller),
              0);
    return caller;
  }

  void expect_callers_to_hold_at_most(int most, const std::string& own_address) {
    const auto count = [] {
      return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
    };
    const auto before = count();
    while (callers.size() < 100) callers.push_back(call_as(own_address));
    transport.poll_rarely(Clock::steady().now());
    EXPECT_LE(count() - before - std::ssize(callers), most);
  }

  shm::Heap heap;
  shm::ShmTransport transport{*this, peers, heap};
  Descriptor ring = shm::create_memory("ring", sizeof(shm::Ring));
  Descriptor buffers = shm::create_memory("buffers", sizeof(shm::Segment));
  std::vector<Descriptor> callers;
};

TEST_F(StrangerOnTheNode, SaysNonsenseOrNothing) {
  write_all(call_as("").get(), "GET / HTTP/1.0\r\n\r\n");
  expect_callers_to_hold_at_most(0, "");
  expect_refusal("it is not from Troupe");
}

TEST_F(StrangerOnTheNode, SaysNothingInAMembersName) {
  expect_callers_to_hold_at_most(1, fmt::format("troupe {} 1", protocol_tag));
  expect_refusal("it has said nothing");
}

TEST_F(StrangerOnTheNode, IsOfAnotherVersion) {
  call_as("troupe Trp0 1");
  expect_refusal("it is from another version of Troupe");
}

TEST_F(StrangerOnTheNode, IsOfAnotherWorld) {
  shm::send_handshake(card.identity, {7, card.secret}, ring, buffers, heap.memory());
  expect_refusal("it is not from a member of this world");
}

TEST_F(StrangerOnTheNode, HasTheWrongSecret) {
  shm::send_handshake(card.identity, {1, card.secret + 1}, ring, buffers, heap.memory());
  expect_refusal("it does not know the secret");
}

TEST_F(StrangerOnTheNode, BringsMemoryThatWouldFault) {
  const Descriptor unsealed(memfd_create("ring", MFD_CLOEXEC));
  EXPECT_EQ(ftruncate(unsealed.get(), sizeof(shm::Ring)), 0);
  const Descriptor read_only(open(fmt::format("/proc/self/fd/{}", ring.get()).c_str(), O_RDONLY));
  shm::send_handshake(card.identity, {1, card.secret}, unsealed, buffers, heap.memory());
  shm::send_handshake(card.identity, {1, card.secret}, read_only, buffers, heap.memory());
  shm::send_handshake(card.identity, {1, card.secret}, shm::create_memory("ring", 0), buffers,
                      heap.memory());
  shm::send_handshake(card.identity, {1, card.secret}, ring, ring, heap.memory());
  shm::send_handshake(card.identity, {1, card.secret}, ring, buffers, unsealed);
  expect_refusal("its memory is missing, unsealed or of the wrong size");
}

TEST_F(StrangerOnTheNode, IsAnotherUser) {
  const pid_t child = fork();
  if (child == 0) {
    if (geteuid() != 0 || setuid(65534) != 0) _exit(1);
    call_as(fmt::format("troupe {} 1", protocol_tag));
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  expect_refusal(status == 0 ? "it is from another user" : "");
  if (status != 0) GTEST_SKIP() << "only root can become another user";
}

TEST_F(StrangerOnTheNode, IsNotWhatAProbeIs) {
  EXPECT_FALSE(transport.has_died(route.peer));
  expect_refusal("");
}

struct StrangerOnTheNetwork : Stranger {
  void SetUp() override { transport.get_listener = this; }

  // Returns what is logged.
  std::string send(std::uint64_t name, std::size_t claimed_bytes, unsigned way,
                   std::size_t missing_bytes = 0) {
    const ucx::Library& ucx = transport.worker().library();
    const std::pair header{Header{.bytes = claimed_bytes}, name};
    const std::array<char, 8> payload{};
    const ucp_request_param_t options{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = way};
    CaptureStderr();
    void* request = ucx.ucp_am_send_nbx(endpoint, 0, &header, sizeof header - missing_bytes,
                                        payload.data(), payload.size(), &options);
    if (UCS_PTR_IS_PTR(request)) ucx.ucp_request_free(request);
    while (!transport.flush()) transport.poll();
    for (int turn = 0; turn < 1000; ++turn) transport.poll();
    return GetCapturedStderr();
  }

  Pool pool;
  ucx::UcxTransport transport{
      *this, peers, pool, {{.interfaces = {{"lo", "127.0.0.1"}}}, std::chrono::seconds(30)}};
  ucp_ep_h endpoint = nullptr;
};

TEST_F(StrangerOnTheNetwork, SendsFramesThatDoNotAddUp) {
  const ucx::WorkerAddress address = transport.worker().address();
  card.network_address = to_bytes(address);
  transport.worker().tcp().add_peer(address.contact);
  const ucp_ep_params_t target{
      .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
      .address = reinterpret_cast<const ucp_address_t*>(address.packed.data()),
      .err_mode = UCP_ERR_HANDLING_MODE_PEER};
  ASSERT_EQ(
      transport.worker().library().ucp_ep_create(transport.worker().get(), &target, &endpoint),
      UCS_OK);

  const std::string refused = "troupe: refused a message from the network: ";
  EXPECT_EQ(send(1, 8, UCP_AM_SEND_FLAG_EAGER, 1), refused + "its header is of the wrong size\n");
  EXPECT_EQ(send(7, 8, UCP_AM_SEND_FLAG_EAGER),
            refused + "it is not from a member of this world\n");
  EXPECT_EQ(send(1, 9, UCP_AM_SEND_FLAG_EAGER),
            refused + "its payload is not of the size that its header says\n");
  EXPECT_EQ(send(1, 1 << 20, UCP_AM_SEND_FLAG_RNDV), "");  // The same is not said again.
  EXPECT_EQ(arrivals, 0);
  expect_one_message_to_pass(transport);
  while (!transport.flush()) transport.poll();
}

TEST_F(StrangerOnTheNetwork, HasNoAddressInItsCard) {
  transport.send(route, message);
  EXPECT_THAT(losses, ::testing::HasSubstr("its card has no address for UCX"));
}

}  // namespace
}  // namespace troupe
