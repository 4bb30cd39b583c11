#include "runtime/world.h"

#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "topology/gpus.h"
#include "transport/shm/shm_transport.h"
#include "transport/ucx/ucx_transport.h"

namespace troupe {
namespace {

// How much later than one rank another may hear from the launcher that a barrier has ended.
constexpr std::chrono::seconds most_barrier_skew{5};

}  // namespace

World::World(Engine& engine, WorldId id, bool may_use_nccl)
    : engine_(engine),
      id_(id),
      own_card_{.identity = random_number(),
                .secret = random_number(),
                .has_membarrier = shm::register_for_membarrier(),
                .cpus = allowed_cpus(),
                .may_use_nccl = may_use_nccl} {}

void World::open_within_node() {
  if (!network_.within_node)
    network_.within_node = std::make_unique<shm::ShmTransport>(engine_, *this, own_card_);
}

std::vector<Interface> World::open_between_nodes(bool is_one_host) {
  std::vector<std::string> nearest;
  if (active_verbs_ports().size() > 1) nearest = topology().nearest_network_cards(own_card_.cpus);
  const auto devices = ucx::Devices::find(nearest, is_one_host);
  auto transport = std::make_unique<ucx::UcxTransport>(engine_, *this, devices);
  const ucx::Worker& worker = transport->worker();
  own_card_.network_address = worker.address();
  own_card_.whereabouts = fmt::format("{} ({})", host_name(), worker.describe_addresses());
  own_card_.why_not_verbs = worker.why_not_verbs();
  const std::vector<Interface> used = worker.interfaces();
  network_.between_nodes = std::move(transport);
  return used.empty() ? devices.interfaces : used;
}

void World::take_place(std::unique_ptr<Bootstrap> bootstrap) {
  bootstrap_ = std::move(bootstrap);
  cards_.resize(static_cast<std::size_t>(size()));
  nodes_.resize(cards_.size());
}

Communicator World::connect(const Settings& settings, Courier& courier,
                            std::unique_ptr<Sentry> sentry) {
  const std::vector<int> host_ranks = bootstrap_->local_ranks();
  node_size_ = settings.node_size;
  const auto neighbours = std::ranges::count_if(host_ranks, [&](int other) {
    return node_size_ == 0 || other / node_size_ == rank() / node_size_;
  });

  if (!sentry) {  // Otherwise the card has gone out, and must stay as it is.
    // It takes three ranks for packages or caches to change an algorithm.
    if (neighbours > 2) own_card_.place = topology().place_of(own_card_.cpus);
    own_card_.place.node = node_of(self());
    if (neighbours > 1) open_within_node();
    if (neighbours < size()) open_between_nodes(std::ssize(host_ranks) == size());
    bootstrap_->publish(own_card_.encode());
  }
  cards_[index_of(self())] = std::make_unique<Card>(own_card_);
  first_name_ = card_at(0).identity;
  warn_of_fallback(host_ranks);

  network_.directory = this;
  network_.self = self();
  network_.peer_count = cards_.size();
  network_.sentry = std::move(sentry);
  network_.courier = &courier;
  network_.unexpected_limit = settings.unexpected_limit;
  network_.patience = patience_among(host_ranks);
  if (rank() == 0)
    engine_.explainer().say_once(fmt::format("waiting: {}", network_.patience.description));
  engine_.connect(std::move(network_));

  std::vector<PeerId> peers(cards_.size());
  std::iota(peers.begin(), peers.end(), peer_in(id_, 0));
  return {engine_, std::make_shared<const Group>(std::move(peers), self()),
          derive_context(first_name_, 0)};
}

// Rank 0 speaks for every host that has the same trouble, and a host's first rank for any other.
void World::warn_of_fallback(const std::vector<int>& host_ranks) {
  if (rank() != host_ranks.front()) return;
  std::string reason;
  for (const int other : host_ranks) {
    if (reason.empty()) reason = card_at(other).why_not_verbs;
  }
  if (reason.empty() || (rank() != 0 && reason == card_at(0).why_not_verbs)) return;
  log_line(fmt::format(
      "warning: {} has an active verbs port but is using TCP, which is slower, because {}",
      host_name(), reason));
}

const Topology& World::topology() {
  if (!topology_) {
    const std::optional<std::string> xml = bootstrap_ ? bootstrap_->topology_xml() : std::nullopt;
    topology_ = xml ? Topology::from_xml(*xml) : Topology::discover();
  }
  return *topology_;
}

int World::nearest_gpu(const std::vector<device::GpuFacts>& gpus) {
  if (gpus.empty()) fail(ErrorClass::other, "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES");
  std::vector<CpuSet> ranks_so_far;
  for (const int other : bootstrap_->local_ranks()) {
    if (other <= rank()) ranks_so_far.push_back(card_at(other).cpus);
  }
  return nearest_gpus(Topology::discover_with_devices(), bus_addresses_of(gpus), ranks_so_far)
      .back();
}

Patience World::patience_among(const std::vector<int>& host_ranks) {
  CpuSet cpus;
  for (const int other : host_ranks) {
    const CpuSet& mask = card_at(other).cpus;
    cpus.insert(mask.begin(), mask.end());
  }
  return choose_patience(static_cast<int>(host_ranks.size()), static_cast<int>(cpus.size()),
                         cpu_quota());
}

void World::finalize() {
  const auto has_failed = [&] { return engine_.failure_of(id_) != nullptr; };
  engine_.wait_until([&] { return engine_.flush(id_) || has_failed(); });
  if (has_failed()) throw engine_.failure_of(id_)->error();
  bootstrap_->start_barrier([this] {
    all_have_finished_ = true;
    engine_.lock().doorbell().ring();
  });
  engine_.wait_until([&] { return all_have_finished_ || has_failed(); });
  // Either a peer has heard the barrier end before us and closed its connections, or it is lost.
  if (!engine_.wait_until([&] { return all_have_finished_.load(); }, engine_.patience(),
                          Engine::Clock::now() + most_barrier_skew)) {
    throw engine_.failure_of(id_)->error();
  }
  engine_.disconnect(id_, {ErrorClass::communicator, "MPI has been finalized"});
  bootstrap_->leave();
}

const Card& World::card_of(PeerId peer) {
  std::unique_ptr<Card>& card = cards_[index_of(peer)];
  if (!card) card = std::make_unique<Card>(Card::decode(bootstrap_->look_up(rank_of(peer))));
  return *card;
}

std::uint64_t World::node_of(PeerId peer) {
  std::optional<std::uint64_t>& node = nodes_[index_of(peer)];
  if (!node) {
    const int part = node_size_ > 0 ? rank_of(peer) / node_size_ : 0;
    node = hash_together(bootstrap_->host_of(rank_of(peer)), static_cast<std::uint64_t>(part));
  }
  return *node;
}

std::optional<PeerId> World::peer_named(std::uint64_t name) {
  if (name - first_name_ >= cards_.size()) return std::nullopt;
  return peer_in(id_, static_cast<int>(name - first_name_));
}

}  // namespace troupe
