#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "base/settings.h"
#include "bootstrap/bootstrap.h"
#include "communicator/agreement.h"
#include "device/driver.h"
#include "engine/communicator.h"
#include "runtime/card_exchange.h"
#include "runtime/message_barrier.h"
#include "topology/topology.h"

namespace troupe {

namespace shm {
class ShmTransport;
}

// The processes that were launched together with this one, or that have joined it by their cards.
class World final : public Directory {
 public:
  World(Engine& engine, WorldId id, const Settings& settings, bool may_use_nccl);

  // These three may come before this process knows its place, for a card that must go out first.
  Card& own_card() { return own_card_; }
  void open_within_node();
  void open_between_nodes(bool is_one_host, int job_size);

  void take_place(std::unique_ptr<Bootstrap> bootstrap);
  int rank() const { return bootstrap_->rank(); }
  int size() const { return bootstrap_->size(); }
  WorldId id() const { return id_; }
  PeerId self() const { return peer_in(id_, rank()); }
  Bootstrap& bootstrap() const { return *bootstrap_; }

  const Topology& topology();
  int nearest_gpu(const std::vector<device::GpuFacts>& gpus);

  // Under a launcher: opens the transports and sends out the card, without waiting for any rank.
  void publish_card();
  // Waits until those members have done so too. Some launchers make it wait for others as well.
  void await_cards(const std::vector<PeerId>& peers);
  // Gives the engine its transports. With no launcher, the cards have gone out already.
  void connect(Courier& courier, bool is_launched, bool may_be_strict = true);
  std::shared_ptr<const Group> all_members() const;
  // The communicator of all ranks, whose cards must be there.
  Communicator everyone() { return {engine_, all_members(), derive_context(first_name(), 0)}; }
  // Connects to the members on other nodes, and waits briefly for that. The reason is at
  // ucx::workarounds::time_to_connect_early.
  void make_connections();
  void flush();
  std::vector<int> absentees() const { return sentry_->absentees(); }

  // Waits for every rank to get here, still serving those that have not. Then, while all are still
  // there, it calls `settle()`.
  void finalize(const Communicator& everyone, Agreements& agreements,
                const std::function<void()>& settle);

  const Card& card_of(PeerId peer) override;
  std::uint64_t node_of(PeerId peer) override;
  std::uint64_t agreed_node_of(PeerId peer) override;
  std::uint64_t own_name() override { return first_name() + static_cast<std::uint64_t>(rank()); }
  std::optional<PeerId> peer_named(std::uint64_t name) override;

 private:
  const Card& card_at(int rank) { return card_of(peer_in(id_, rank)); }
  bool has_card_of(int rank) const { return !exchange_ || exchange_->has_card_of(rank); }
  int count_neighbours(const std::vector<int>& host_ranks) const;
  // Rank 0's name on the wire; the others count up from it.
  std::uint64_t first_name();
  const Failure* trouble() const;
  void meet_at_launcher(const Needs& needs);
  void meet_by_messages(const Communicator& everyone, const Needs& needs);
  // These four are in containers.cpp.
  static bool is_apart_from_launcher();
  void find_ways_between_containers();
  void treat_containers_as_nodes(const std::vector<int>& host_ranks);
  void meet_in_folder(const std::string& folder, const std::vector<int>& host_ranks);
  void warn_of_fallback(const std::vector<int>& host_ranks);
  Patience patience_among(const std::vector<int>& host_ranks);

  Engine& engine_;
  WorldId id_;
  const Settings& settings_;
  Card own_card_;
  Engine::Network network_;  // Until the engine has it.
  Sentry* sentry_;
  shm::ShmTransport* within_node_ = nullptr;
  // Asked before the launcher is joined, which removes its variables from the environment.
  const bool is_apart_from_launcher_ = is_apart_from_launcher();
  bool has_compared_containers_ = false;
  std::optional<Error> why_no_network_;
  // Of the ranks on this host, if only the network joins their containers.
  std::map<int, std::uint64_t> network_namespaces_;
  std::unique_ptr<Bootstrap> bootstrap_;
  std::vector<std::unique_ptr<Card>> cards_;
  std::vector<std::optional<std::uint64_t>> nodes_;
  std::optional<Topology> topology_;
  std::optional<std::uint64_t> first_name_;
  std::optional<CardExchange> exchange_;  // Under a launcher.
  MessageBarrier message_barrier_;
  std::atomic<bool> all_have_met_ = false;
};

}  // namespace troupe
