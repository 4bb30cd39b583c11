#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "bootstrap/bootstrap.h"
#include "communicator/agreement.h"
#include "engine/communicator.h"
#include "runtime/card_exchange.h"
#include "runtime/message_barrier.h"
#include "runtime/network.h"

namespace troupe {

// The processes that were launched together with this one, and their world.
class LaunchedJob final : Peers::Job {
 public:
  // Connects to the launcher, if there is one.
  LaunchedJob(Engine& engine, Network& network, const Settings& settings);

  int rank() const override { return bootstrap_->rank(); }
  int size() const override { return bootstrap_->size(); }
  Bootstrap& bootstrap() const { return *bootstrap_; }
  World& world() const { return *world_; }
  const std::shared_ptr<const Group>& all_members() const { return all_members_; }
  // The communicator of all ranks, whose cards must be there.
  Communicator everyone() { return {*world_, all_members_, derive_context(first_name(), 0)}; }
  std::uint64_t own_name() { return first_name() + static_cast<std::uint64_t>(rank()); }
  // Those of this host's ranks, up to this one.
  std::vector<CpuSet> cpus_of_ranks_so_far();

  // Opens the transports and sends out the card, without waiting for any rank.
  void publish_card();
  // Waits until those members have done so too. Some launchers make it wait for others as well.
  void await_cards(const std::vector<int>& ranks);
  // `answer` is the failure detector's.
  void open(std::function<std::string()> answer);
  // Waits for every rank to get here, still serving those that have not. Then, while all are still
  // there, it calls `settle()`. The caller closes the world.
  void finalize(const Communicator& everyone, Agreements& agreements,
                const std::function<void()>& settle);

 private:
  std::uint64_t first_name() override;
  Card fetch_card(int rank) override;
  const Card& card_at(int rank) const { return engine_.peers.card_of(all_members_->peer(rank)); }
  bool has_card_of(int rank) const { return exchange_.value().has_card_of(rank); }
  std::uint64_t node_of(int rank);
  std::uint64_t agreed_node_of(int rank);
  int count_neighbours(const std::vector<int>& host_ranks) const;
  void warn_of_fallback(const std::vector<int>& host_ranks) const;
  const Failure* first_failure() const;
  void barrier_at_launcher(const Dependencies& dependencies);
  void barrier_by_messages(const Communicator& everyone, const Dependencies& dependencies);

  // These four are in containers.cpp.
  static bool is_apart_from_launcher();
  void find_ways_between_containers();
  void treat_containers_as_nodes(const std::vector<int>& host_ranks);
  void connect_through_folder(const std::string& folder, const std::vector<int>& host_ranks);

  Engine& engine_;
  Network& network_;  // Until the world is closed.
  const Settings& settings_;
  // Asked before the launcher is joined, which removes its variables from the environment.
  const bool is_apart_from_launcher_ = is_apart_from_launcher();
  std::unique_ptr<Bootstrap> bootstrap_;
  std::shared_ptr<World> world_;
  std::shared_ptr<const Group> all_members_;
  bool has_compared_containers_ = false;
  std::optional<Error> why_no_network_;
  // Of the ranks on this host, if only the network joins their containers.
  std::map<int, std::uint64_t> network_namespaces_;
  std::vector<std::optional<std::uint64_t>> nodes_;
  CpuSet host_cpus_;  // Of the ranks on this host whose cards have been fetched.
  std::optional<std::uint64_t> first_name_;
  std::optional<CardExchange> exchange_;
  MessageBarrier message_barrier_;
  std::atomic<bool> has_barrier_ended_ = false;
};

}  // namespace troupe
