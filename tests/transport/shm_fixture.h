// Engines in one process, joined by the real shared-memory transport.
#pragma once

#include <deque>

#include "support/cluster.h"
#include "support/errors.h"
#include "transport/shm/shm_transport.h"

namespace troupe::testing {

class SharedMemoryFixture : public ::testing::Test {
 protected:
  using Bytes = std::vector<std::byte>;

  struct Rank {
    Engine engine;
    std::optional<shm::ShmTransport> transport;
  };

  void connect(bool has_membarrier, std::size_t rank_count = 4) {
    ranks_.resize(rank_count);
    std::vector<Engine*> engines;
    for (auto& [engine, transport] : ranks_) {
      engine.peers.own_card() = {random_number(), random_number(), {}, has_membarrier};
      engine.messaging.routes.use_node_transport(
          &transport.emplace(engine.messaging, engine.peers, engine.heap));
      engines.push_back(&engine);
    }
    worlds_ = make_world(engines, 1 << 24);
  }
  Communicator& world(int rank) { return worlds_.at(static_cast<std::size_t>(rank)); }
  Engine& engine(int rank) { return world(rank).engine(); }
  Progress& progress(int rank) { return engine(rank).progress; }

  shm::ShmTransport& transport(int rank) {
    return *ranks_.at(static_cast<std::size_t>(rank)).transport;
  }

  void end_process(int rank) {
    close_world(world(rank));
    engine(rank).messaging.routes.use_node_transport(nullptr);
    ranks_.at(static_cast<std::size_t>(rank)).transport.reset();
  }

  void receive(int rank, ReceiveRequest& request, Bytes& into) {
    world(rank).start_receive(request, 0, 0, std::span(into));
  }

  // Makes the rings between rank 0 and that one.
  void introduce(int other) {
    SendRequest send;
    ReceiveRequest receive;
    world(0).start_send(send, other, 0, {}, SendMode::synchronous);
    world(other).start_receive(receive, 0, 0, {});
    while (!send.is_done || !receive.is_done) {
      progress(0).catch_up();
      progress(other).catch_up();
    }
  }
  // Advances only those ranks, and fails the test if that is not enough.
  void finish(const Request& request, std::initializer_list<int> ranks) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!request.is_done && std::chrono::steady_clock::now() < deadline) {
      for (const int rank : ranks) progress(rank).catch_up();
    }
    EXPECT_TRUE(request.is_done);
  }
  std::span<std::byte> allocate(int rank, const Bytes& contents) {
    auto* block = static_cast<std::byte*>(engine(rank).heap.allocate(contents.size()));
    std::ranges::copy(contents, block);
    return {block, contents.size()};
  }

  std::deque<Rank> ranks_;
  std::vector<Communicator> worlds_;
};

}  // namespace troupe::testing
