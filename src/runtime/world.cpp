#include "runtime/world.h"

#include <unistd.h>

#include <numeric>

#include "base/archive.h"
#include "base/error.h"
#include "base/hash.h"
#include "topology/caches.h"
#include "topology/gpus.h"
#include "transport/shm/shm_transport.h"
#include "transport/ucx/ucx_transport.h"

namespace troupe {
namespace {

// How much later than one rank another may hear from the launcher that a barrier has ended.
constexpr std::chrono::seconds most_barrier_skew{5};
constexpr std::chrono::seconds time_to_connect = ucx::workarounds::time_to_connect_early;
constexpr std::chrono::seconds time_to_flush = ucx::workarounds::time_to_flush_before_closing;
constexpr int most_members_to_connect = ucx::workarounds::most_members_to_connect_early;

}  // namespace

World::World(Engine& engine, WorldId id, const Settings& settings, bool may_use_nccl)
    : engine_(engine),
      id_(id),
      settings_(settings),
      own_card_{.identity = random_number(),
                .secret = random_number(),
                .has_membarrier = shm::register_for_membarrier(),
                .cpus = allowed_cpus(),
                .may_use_nccl = may_use_nccl,
                .description = fmt::format("process {} on {}", getpid(), host_name()),
                .container = Container::of_this_process()},
      network_{.sentry = std::make_unique<Sentry>(own_card_,
                                                  std::chrono::seconds(settings.silence_limit))},
      sentry_(network_.sentry.get()) {}

void World::open_within_node() {
  if (within_node_ != nullptr) return;
  auto transport = std::make_unique<shm::ShmTransport>(engine_, *this, own_card_, engine_.heap());
  within_node_ = transport.get();
  network_.within_node = std::move(transport);
}

void World::open_between_nodes(bool is_one_host, int job_size) {
  std::vector<std::string> nearest;
  if (active_verbs_ports().size() > 1) nearest = topology().nearest_network_cards(own_card_.cpus);
  const auto devices = ucx::Devices::find(nearest, is_one_host);
  auto transport = std::make_unique<ucx::UcxTransport>(
      engine_, *this,
      ucx::WorkerOptions{devices, std::chrono::seconds(settings_.silence_limit), job_size});
  const ucx::Worker& worker = transport->worker();
  own_card_.network_address = to_bytes(worker.address());
  own_card_.whereabouts = fmt::format("{} ({})", host_name(), worker.describe_addresses());
  own_card_.why_not_verbs = worker.why_not_verbs();
  std::vector<Interface> used = worker.interfaces();
  network_.between_nodes = std::move(transport);
  if (is_one_host) return;
  if (used.empty()) used = devices.interfaces;
  std::erase_if(used,
                [](const Interface& interface) { return interface.address == loopback().address; });
  own_card_.sentry_addresses = sentry_->listen_on(used);
}

void World::take_place(std::unique_ptr<Bootstrap> bootstrap) {
  bootstrap_ = std::move(bootstrap);
  cards_.resize(static_cast<std::size_t>(size()));
  nodes_.resize(cards_.size());
}

int World::count_neighbours(const std::vector<int>& host_ranks) const {
  const int node_size = settings_.node_size;
  return static_cast<int>(std::ranges::count_if(host_ranks, [&](int other) {
    return node_size == 0 || other / node_size == rank() / node_size;
  }));
}

void World::publish_card() {
  // If the launcher does not say where the ranks are, any of them may be near or far.
  const bool knows_hosts = bootstrap_->knows_hosts();
  const std::vector<int> host_ranks = knows_hosts ? bootstrap_->local_ranks() : std::vector<int>();
  const int neighbours = knows_hosts ? count_neighbours(host_ranks) : size();
  // It takes three ranks for packages or caches to change an algorithm.
  if (neighbours > 2) own_card_.place = topology().place_of(own_card_.cpus);
  own_card_.place.node = node_of(self());
  if (neighbours > 1) {
    own_card_.core_cache_bytes = core_cache_bytes().value_or(own_card_.core_cache_bytes);
    open_within_node();
  }
  const bool is_contained = size() > 1 && is_apart_from_launcher_;
  try {
    if (neighbours < size() || !knows_hosts || is_contained)
      open_between_nodes(std::ssize(host_ranks) == size() && !is_contained, size());
  } catch (const Error& error) {
    if (neighbours < size()) throw;
    why_no_network_ = error;  // The cards may yet show that none is needed.
  }
  exchange_.emplace(engine_, *bootstrap_, own_card_.encode());
}

void World::await_cards(const std::vector<PeerId>& peers) {
  if (std::ssize(peers) == size() || !bootstrap_->knows_hosts()) {
    exchange_.value().await_all();
  } else {
    for (const PeerId peer : peers) exchange_.value().await(rank_of(peer));
    if (peers.size() > 1 && !bootstrap_->job_name()) exchange_.value().await(0);
  }
  if (peers.size() > 1 && !has_compared_containers_) find_ways_between_containers();
}

std::uint64_t World::first_name() {
  if (!first_name_) first_name_ = bootstrap_->job_name();
  if (!first_name_) first_name_ = card_at(0).identity;
  return *first_name_;
}

std::shared_ptr<const Group> World::all_members() const {
  std::vector<PeerId> peers(cards_.size());
  std::iota(peers.begin(), peers.end(), peer_in(id_, 0));
  return std::make_shared<const Group>(std::move(peers), self());
}

void World::connect(Courier& courier, bool is_launched, bool may_be_strict) {
  const std::vector<int> host_ranks = bootstrap_->local_ranks();
  const int neighbours = count_neighbours(host_ranks);
  if (why_no_network_ && neighbours < size()) throw Error(*why_no_network_);
  cards_[index_of(self())] = std::make_unique<Card>(own_card_);
  // With sessions, some of the host's ranks may not have begun to use MPI.
  std::vector<int> present = host_ranks;
  std::erase_if(present, [&](int other) { return !has_card_of(other); });
  network_.patience = patience_among(present);
  if (has_card_of(0)) warn_of_fallback(present);

  network_.directory = this;
  network_.self = self();
  network_.peer_count = cards_.size();
  network_.courier = &courier;
  network_.unexpected_limit = settings_.unexpected_limit;
  const bool is_tolerant = network_.is_tolerant = bootstrap_->is_tolerant();
  network_.is_strict = settings_.strict && may_be_strict;
  sentry_->start({this, self(), size(),
                  [this, host_ranks](int other) {
                    return std::ranges::binary_search(host_ranks, other) &&
                           (network_namespaces_.empty() ||
                            network_namespaces_.at(other) == network_namespaces_.at(rank()));
                  },
                  !bootstrap_->is_own_launcher(), is_launched,
                  [this](int other) {
                    return has_card_of(other) &&
                           (has_compared_containers_ || !bootstrap_->is_lock_step());
                  }});
  if (rank() == 0)
    engine_.explainer().say_once(fmt::format("waiting: {}", network_.patience.description));
  engine_.connect(std::move(network_));
  if (is_tolerant && neighbours < size()) {
    exchange_.value().await_all();
    make_connections();
    meet_at_launcher({});
  }
  bootstrap_->introduce(own_card_.encode());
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
    offer_cache_sizes(topology_->cache_sizes());
  }
  return *topology_;
}

int World::nearest_gpu(const std::vector<device::GpuFacts>& gpus) {
  if (gpus.empty()) fail(ErrorClass::other, "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES");
  if (!bootstrap_->knows_hosts()) exchange_.value().await_all();
  std::vector<CpuSet> ranks_so_far;
  for (const int other : bootstrap_->local_ranks()) {
    if (other > rank()) break;
    if (exchange_) exchange_->await(other);
    ranks_so_far.push_back(other == rank() ? own_card_.cpus
                                           : Card::decode(bootstrap_->look_up(other)).cpus);
  }
  return nearest_gpus(Topology::discover_with_devices(), bus_addresses_of(gpus), ranks_so_far)
      .back();
}

Patience World::patience_among(const std::vector<int>& host_ranks) {
  CpuSet cpus;
  for (const int other : host_ranks) {
    // A mask is taken from its card, as those of unbound ranks on a large host come to megabytes.
    card_at(other);
    cpus.merge(std::exchange(cards_[static_cast<std::size_t>(other)]->cpus, {}));
  }
  const auto rank_count = static_cast<int>(host_ranks.size());
  const auto cpu_count = static_cast<int>(cpus.size());
  const std::optional<int> quota = cpu_quota();
  Patience patience = choose_patience(rank_count, cpu_count, quota);
  if (cpu_count > 1 && rank_count > cpu_count && rank_count % cpu_count == 0 && !quota) {
    const auto position = std::ranges::find(host_ranks, rank()) - host_ranks.begin();
    patience.home = *std::next(cpus.begin(), position / (rank_count / cpu_count));
  }
  return patience;
}

void World::make_connections() {
  for (int other = 0; other < size() && size() <= most_members_to_connect; ++other) {
    const PeerId peer = peer_in(id_, other);
    if (!engine_.is_troubled(id_) && node_of(peer) != node_of(self()))
      engine_.has_died(peer);  // Asking sends it a word.
  }
  engine_.wait_until([&] { return engine_.is_troubled(id_) || engine_.flush(id_); },
                     engine_.patience(), Engine::Clock::now() + time_to_connect);
}

void World::flush() {
  engine_.wait_until([&] { return engine_.flush(id_); }, engine_.patience(),
                     Engine::Clock::now() + time_to_flush);
}

const Failure* World::trouble() const {
  const auto& losses = engine_.losses_in(id_);
  return losses.empty() ? engine_.failure_of(id_) : &losses.front();
}

void World::meet_by_messages(const Communicator& everyone, const Needs& needs) {
  const auto wait_until = [&](auto is_met) {
    engine_.block_until([&] { return is_met() || trouble() != nullptr; },
                        [&](Needs& all) { all = needs; });
    if (trouble() != nullptr) throw trouble()->error();
  };
  wait_until([&] { return engine_.flush(id_); });
  const Context context = for_collectives(aside_from(everyone.context(), Aside::membership));
  message_barrier_.run({engine_, everyone.shared_group(), context}, [&](const Request& request) {
    wait_until([&] { return request.is_done; });
  });
}

void World::meet_at_launcher(const Needs& needs) {
  const auto wait_until = [&](auto is_met) {
    engine_.block_until([&] { return is_met() || trouble() != nullptr; },
                        [&](Needs& all) { all = needs; });
  };
  wait_until([&] { return engine_.flush(id_); });
  if (trouble() != nullptr) throw trouble()->error();
  all_have_met_ = false;
  bootstrap_->start_barrier([this] {
    all_have_met_ = true;
    engine_.lock().doorbell().ring();
  });
  wait_until([&] { return all_have_met_.load(); });
  // Either a peer has heard the barrier end before us and closed its connections, or it is lost.
  if (!engine_.wait_until([&] { return all_have_met_.load(); }, engine_.patience(),
                          Engine::Clock::now() + most_barrier_skew)) {
    throw trouble()->error();
  }
}

void World::finalize(const Communicator& everyone, Agreements& agreements,
                     const std::function<void()>& settle) {
  const Needs needs{everyone.need_of(Need::Kind::end_of_job)};
  // The launcher's barrier cannot be trusted once a rank has died.
  const bool outlives_ranks =
      bootstrap_->is_tolerant() || (!engine_.losses_in(id_).empty() && agreements.has_any_in(id_));
  // A rank that waits here may yet have to answer a peer whose card it lacks. If the launcher could
  // not give that card during its barrier, the barrier comes only when all messages are over.
  const bool uses_messages = !outlives_ranks && bootstrap_->is_lock_step();
  const auto meet = [&] {
    if (uses_messages) return meet_by_messages(everyone, needs);
    if (!outlives_ranks) return meet_at_launcher(needs);
    const Communicator all(engine_, everyone.shared_group(),
                           aside_from(everyone.context(), Aside::membership));
    const auto agreement = agreements.start(all);
    engine_.block_until([&] { return agreement->is_reached(); },
                        [&](Needs& list) { list = needs; });
  };
  meet();
  if (!outlives_ranks) sentry_->stand_down();
  settle();
  meet();
  if (uses_messages) meet_at_launcher(needs);
  if (outlives_ranks) flush();
  engine_.disconnect(
      id_, {ErrorClass::communicator, fmt::format("rank {} has finalized MPI", rank()), rank()});
  agreements.forget(id_);
  bootstrap_->leave();
}

const Card& World::card_of(PeerId peer) {
  std::unique_ptr<Card>& card = cards_[index_of(peer)];
  if (!card) card = std::make_unique<Card>(Card::decode(bootstrap_->look_up(rank_of(peer))));
  return *card;
}

std::uint64_t World::node_of(PeerId peer) {
  const auto container = network_namespaces_.find(rank_of(peer));
  return container == network_namespaces_.end()
             ? agreed_node_of(peer)
             : hash_together(agreed_node_of(peer), container->second);
}

std::uint64_t World::agreed_node_of(PeerId peer) {
  std::optional<std::uint64_t>& node = nodes_[index_of(peer)];
  if (!node) {
    const int part = settings_.node_size > 0 ? rank_of(peer) / settings_.node_size : 0;
    node = hash_together(bootstrap_->host_of(rank_of(peer)), static_cast<std::uint64_t>(part));
  }
  return *node;
}

std::optional<PeerId> World::peer_named(std::uint64_t name) {
  if (name - first_name() >= cards_.size()) return std::nullopt;
  return peer_in(id_, static_cast<int>(name - first_name()));
}

}  // namespace troupe
