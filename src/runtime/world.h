#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/settings.h"
#include "bootstrap/bootstrap.h"
#include "communicator/agreement.h"
#include "device/driver.h"
#include "engine/communicator.h"
#include "topology/topology.h"

namespace troupe {

// The processes that were launched together with this one, or that have joined it by their cards.
class World final : public Directory {
 public:
  World(Engine& engine, WorldId id, const Settings& settings, bool may_use_nccl);

  // These three may come before this process knows its place, for a card that must go out first.
  Card& own_card() { return own_card_; }
  void open_within_node();
  void open_between_nodes(bool is_one_host);

  void take_place(std::unique_ptr<Bootstrap> bootstrap);
  int rank() const { return bootstrap_->rank(); }
  int size() const { return bootstrap_->size(); }
  WorldId id() const { return id_; }
  PeerId self() const { return peer_in(id_, rank()); }
  Bootstrap& bootstrap() const { return *bootstrap_; }

  const Topology& topology();
  int nearest_gpu(const std::vector<device::GpuFacts>& gpus);

  // Exchanges cards and gives the engine its transports. Returns the communicator of all ranks.
  // With no launcher, the cards have gone out already.
  Communicator connect(Courier& courier, bool is_launched, bool may_be_strict = true);
  // Connects to the members on other nodes, and waits briefly for that. UCX 1.13 may abort a
  // process whose peer dies while they connect, so that is better got over with.
  void make_connections();
  void flush();
  std::vector<int> absentees() const { return sentry_->absentees(); }

  // Waits for every rank to get here, still serving those that have not. Then, while all are still
  // there, it calls `settle()`.
  void finalize(const Communicator& everyone, Agreements& agreements,
                const std::function<void()>& settle);

  const Card& card_of(PeerId peer) override;
  std::uint64_t node_of(PeerId peer) override;
  std::uint64_t own_name() override { return first_name_ + static_cast<std::uint64_t>(rank()); }
  std::optional<PeerId> peer_named(std::uint64_t name) override;

 private:
  const Card& card_at(int rank) { return card_of(peer_in(id_, rank)); }
  void meet_at_launcher(const Needs& needs);
  void warn_of_fallback(const std::vector<int>& host_ranks);
  Patience patience_among(const std::vector<int>& host_ranks);

  Engine& engine_;
  WorldId id_;
  const Settings& settings_;
  Card own_card_;
  Engine::Network network_;  // Until the engine has it.
  Sentry* sentry_;
  std::unique_ptr<Bootstrap> bootstrap_;
  std::vector<std::unique_ptr<Card>> cards_;
  std::vector<std::optional<std::uint64_t>> nodes_;
  std::optional<Topology> topology_;
  std::uint64_t first_name_ = 0;  // Rank 0's; the others count up from it.
  std::atomic<bool> all_have_met_ = false;
};

}  // namespace troupe
