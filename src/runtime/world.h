#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/settings.h"
#include "bootstrap/bootstrap.h"
#include "device/driver.h"
#include "engine/communicator.h"
#include "topology/topology.h"

namespace troupe {

// The processes that were launched together with this one. A peer's number is its rank.
class World final : public Directory {
 public:
  World();

  int rank() const { return bootstrap_->rank(); }
  int size() const { return bootstrap_->size(); }
  Bootstrap& bootstrap() const { return *bootstrap_; }

  const Topology& topology();
  int nearest_gpu(const std::vector<device::GpuFacts>& gpus);

  // Exchanges cards and gives the engine its transports. Returns the communicator of all ranks.
  Communicator connect(Engine& engine, const Settings& settings, Courier& courier,
                       bool may_use_nccl);
  // Waits for every rank to get here, still serving those that have not.
  void disconnect(Engine& engine);

  const Card& card_of(PeerId peer) override;
  std::uint64_t node_of(PeerId peer) override;
  std::uint64_t own_name() override { return first_name_ + static_cast<std::uint64_t>(rank()); }
  std::optional<PeerId> peer_named(std::uint64_t name) override;

 private:
  Card make_card(const std::vector<int>& node_ranks);
  std::unique_ptr<Transport> open_network(Engine& engine, Card& card, bool is_one_host);
  void warn_of_fallback(const std::vector<int>& host_ranks);
  Patience patience_among(const std::vector<int>& host_ranks);

  bool has_membarrier_;  // First, to be registered before the launcher's library starts a thread.
  std::unique_ptr<Bootstrap> bootstrap_;
  std::vector<std::unique_ptr<Card>> cards_;
  std::vector<std::optional<std::uint64_t>> nodes_;
  int node_size_ = 0;
  std::optional<Topology> topology_;
  std::uint64_t first_name_ = 0;  // Rank 0's; the others count up from it.
  std::atomic<bool> all_have_finished_ = false;
};

}  // namespace troupe
