// The pipeline and zero copy, on the in-memory transport.
#include <gmock/gmock.h>

#include "data/layout.h"
#include "support/cluster.h"

namespace troupe::testing {
namespace {

class NetworkProtocol : public ::testing::Test {
 protected:
  static constexpr std::size_t most_pieces = 8;
  static constexpr std::size_t large = rendezvous::most_bytes_to_expose_unasked + 1000;

  NetworkProtocol() {
    word.append_run(0, 8);
    cluster.world(1).engine().explainer.enable();
  }

  Buffer every_other_word(std::vector<std::byte>& memory) const {
    return {memory.data(), memory.size() / 16, 16, word};
  }
  // Returns what the receiver explains.
  std::string transfer(const Buffer& payload, const Destination& destination) {
    ::testing::internal::CaptureStderr();
    SendRequest send;
    ReceiveRequest receive;
    receive.destination = destination;
    cluster.world(0).start_send(send, 1, 0, payload);
    cluster.world(1).start_receive(receive, 0, 0, destination.buffer);
    cluster.run_until([&] { return send.is_done && receive.is_done; });
    EXPECT_FALSE(send.has_failed || receive.has_failed);
    return ::testing::internal::GetCapturedStderr();
  }

  Layout word;
  Cluster cluster{2};
};

TEST_F(NetworkProtocol, PipelinesStridedDataInAFewPieces) {
  std::vector<std::byte> sent = pattern(0, 200'000);
  std::vector<std::byte> arrived(sent.size());
  EXPECT_THAT(transfer(every_other_word(sent), {every_other_word(arrived)}),
              ::testing::HasSubstr("pipeline, because the send buffer is not contiguous"));
  for (std::size_t index = 0; index < sent.size(); ++index)
    ASSERT_EQ(arrived[index], index % 16 < 8 ? sent[index] : std::byte()) << index;
  EXPECT_GT(cluster.most_transfers(0), 1) << "pieces overlap";
  EXPECT_LE(cluster.most_transfers(0), most_pieces);
}

TEST_F(NetworkProtocol, StagesAMiddlingReductionAndPipelinesALargeOne) {
  for (const std::size_t count : {1000UL, large / 8}) {
    std::vector<std::uint64_t> sent(count);
    std::iota(sent.begin(), sent.end(), 0);
    std::vector<std::uint64_t> sums(count, 5);
    const auto bytes = std::as_writable_bytes(std::span(sums));
    const Kernel sum = find_scalar_kernel(ReduceOp::sum, Element::uint64);
    EXPECT_THAT(transfer(std::as_bytes(std::span(sent)), {bytes, sum, bytes.data()}),
                ::testing::HasSubstr(count == 1000 ? "zero copy" : "unpacks or reduces"));
    for (std::size_t index = 0; index < count; ++index) ASSERT_EQ(sums[index], index + 5);
  }
  EXPECT_LE(cluster.most_transfers(0), most_pieces);
}

TEST_F(NetworkProtocol, MovesALargePayloadWholeOrTruncated) {
  std::vector<std::byte> sent = pattern(0, 2 * large);
  for (const Buffer& payload : {Buffer(sent.data(), large), every_other_word(sent)}) {
    for (const std::size_t room : {large, 1000UL, 0UL}) {
      std::vector<std::byte> arrived(large);
      std::vector<std::byte> expected(large);
      payload.read(0, std::span(expected).first(room));
      transfer(payload, {std::span(arrived).first(room)});
      EXPECT_TRUE(arrived == expected) << room;
    }
  }
}

}  // namespace
}  // namespace troupe::testing
