#include "runtime/world.h"

#include <numeric>
#include <thread>

#include "base/error.h"
#include "base/hash.h"
#include "runtime/launch.h"
#include "topology/gpus.h"
#include "transport/shm/shm_transport.h"
#include "transport/ucx/ucx_transport.h"

namespace troupe {
namespace {

// How much later than one rank another may hear from the launcher that a barrier has ended.
constexpr std::chrono::seconds most_barrier_skew{5};

}  // namespace

World::World()
    : has_membarrier_(shm::register_for_membarrier()),
      bootstrap_(join_launched_job()),
      cards_(static_cast<std::size_t>(size())),
      nodes_(cards_.size()) {}

Communicator World::connect(Engine& engine, const Settings& settings, Courier& courier,
                            bool may_use_nccl) {
  const std::vector<int> host_ranks = bootstrap_->local_ranks();
  std::vector<int> node_ranks = host_ranks;
  node_size_ = settings.node_size;
  std::erase_if(node_ranks, [&](int other) {
    return node_size_ > 0 && other / node_size_ != rank() / node_size_;
  });

  Card card = make_card(node_ranks);
  card.may_use_nccl = may_use_nccl;
  Engine::Network network{.directory = this,
                          .self = static_cast<PeerId>(rank()),
                          .peer_count = cards_.size(),
                          .courier = &courier,
                          .unexpected_limit = settings.unexpected_limit};
  if (node_ranks.size() > 1) {
    network.within_node = std::make_unique<shm::ShmTransport>(engine, *this, card);
  }
  if (node_ranks.size() < cards_.size())
    network.between_nodes = open_network(engine, card, host_ranks.size() == cards_.size());
  bootstrap_->publish(card.encode());
  cards_[network.self] = std::make_unique<Card>(std::move(card));

  first_name_ = card_of(0).identity;
  warn_of_fallback(host_ranks);
  network.patience = patience_among(host_ranks);
  if (rank() == 0)
    engine.explainer().say_once(fmt::format("waiting: {}", network.patience.description));
  engine.connect(std::move(network));

  std::vector<PeerId> peers(cards_.size());
  std::iota(peers.begin(), peers.end(), 0);
  return {engine, std::make_shared<const Group>(std::move(peers), rank()),
          derive_context(first_name_, 0)};
}

Card World::make_card(const std::vector<int>& node_ranks) {
  Card card{.identity = random_number(),
            .secret = random_number(),
            .has_membarrier = has_membarrier_,
            .cpus = allowed_cpus()};
  // It takes three ranks for packages or caches to change an algorithm.
  if (node_ranks.size() > 2) card.place = topology().place_of(card.cpus);
  card.place.node = node_of(static_cast<PeerId>(rank()));
  return card;
}

std::unique_ptr<Transport> World::open_network(Engine& engine, Card& card, bool is_one_host) {
  std::vector<std::string> nearest;
  if (active_verbs_ports().size() > 1) nearest = topology().nearest_network_cards(card.cpus);
  auto transport =
      std::make_unique<ucx::UcxTransport>(engine, *this, ucx::Devices::find(nearest, is_one_host));
  const ucx::Worker& worker = transport->worker();
  card.network_address = worker.address();
  card.whereabouts = fmt::format("{} ({})", host_name(), worker.describe_addresses());
  card.why_not_verbs = worker.why_not_verbs();
  return transport;
}

// Rank 0 speaks for every host that has the same trouble, and a host's first rank for any other.
void World::warn_of_fallback(const std::vector<int>& host_ranks) {
  if (rank() != host_ranks.front()) return;
  std::string reason;
  for (const int other : host_ranks) {
    if (reason.empty()) reason = card_of(static_cast<PeerId>(other)).why_not_verbs;
  }
  if (reason.empty() || (rank() != 0 && reason == card_of(0).why_not_verbs)) return;
  log_line(fmt::format(
      "warning: {} has an active verbs port but is using TCP, which is slower, because {}",
      host_name(), reason));
}

const Topology& World::topology() {
  if (!topology_) {
    const std::optional<std::string> xml = bootstrap_->topology_xml();
    topology_ = xml ? Topology::from_xml(*xml) : Topology::discover();
  }
  return *topology_;
}

int World::nearest_gpu(const std::vector<device::GpuFacts>& gpus) {
  if (gpus.empty()) fail(ErrorClass::other, "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES");
  std::vector<CpuSet> ranks_so_far;
  for (const int other : bootstrap_->local_ranks()) {
    if (other <= rank()) ranks_so_far.push_back(card_of(static_cast<PeerId>(other)).cpus);
  }
  return nearest_gpus(Topology::discover_with_devices(), bus_addresses_of(gpus), ranks_so_far)
      .back();
}

Patience World::patience_among(const std::vector<int>& host_ranks) {
  CpuSet cpus;
  for (const int other : host_ranks) {
    const CpuSet& mask = card_of(static_cast<PeerId>(other)).cpus;
    cpus.insert(mask.begin(), mask.end());
  }
  return choose_patience(static_cast<int>(host_ranks.size()), static_cast<int>(cpus.size()),
                         cpu_quota());
}

void World::disconnect(Engine& engine) {
  engine.flush();
  bootstrap_->start_barrier([this, &engine] {
    all_have_finished_ = true;
    engine.lock().doorbell().ring();
  });
  try {
    engine.wait_until([&] { return all_have_finished_.load(); });
  } catch (const Error& error) {
    // Either a peer has heard the barrier end before us and closed its connections, or it is lost.
    const auto deadline = std::chrono::steady_clock::now() + most_barrier_skew;
    while (error.error_class() == ErrorClass::peer_lost && !all_have_finished_ &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    if (!all_have_finished_) throw;
  }
  engine.disconnect();
  bootstrap_->leave();
}

const Card& World::card_of(PeerId peer) {
  std::unique_ptr<Card>& card = cards_[peer];
  if (!card)
    card = std::make_unique<Card>(Card::decode(bootstrap_->look_up(static_cast<int>(peer))));
  return *card;
}

std::uint64_t World::node_of(PeerId peer) {
  std::optional<std::uint64_t>& node = nodes_[peer];
  if (!node) {
    const PeerId part = node_size_ > 0 ? peer / static_cast<PeerId>(node_size_) : 0;
    node = hash_together(bootstrap_->host_of(static_cast<int>(peer)), part);
  }
  return *node;
}

std::optional<PeerId> World::peer_named(std::uint64_t name) {
  if (name - first_name_ >= cards_.size()) return std::nullopt;
  return static_cast<PeerId>(name - first_name_);
}

}  // namespace troupe
