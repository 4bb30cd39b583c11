#include "runtime/launched_job.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "runtime/launch.h"

namespace troupe {
namespace {

// How much later than one rank another may hear from the launcher that a barrier has ended.
constexpr std::chrono::seconds most_barrier_skew{5};

}  // namespace

LaunchedJob::LaunchedJob(Engine& engine, Network& network, const Settings& settings)
    : engine_(engine),
      network_(network),
      settings_(settings),
      bootstrap_(join_launched_job()),
      world_(network.form_world(true)),
      all_members_(std::make_shared<const Group>(engine.peers.add(*this))),
      nodes_(static_cast<std::size_t>(size())),
      host_cpus_(engine.peers.own_card().cpus) {
  // A session that has reached no other rank must not wait for rank 0's card, and needs no name
  // that the others know.
  const auto name = [this] {
    return bootstrap_->job_name() || has_card_of(0) ? first_name()
                                                    : engine_.peers.own_card().identity;
  };
  world_->options = {.name = name,
                     .rank = rank(),
                     .size = size(),
                     .node_of = [this](int other) { return node_of(other); },
                     .agreed_node_of = [this](int other) { return agreed_node_of(other); },
                     .unexpected_limit = settings.unexpected_limit,
                     .is_tolerant = bootstrap_->is_tolerant(),
                     .is_strict = settings.strict};
  for (int other = 0; other < size(); ++other)
    world_->add_member(other, all_members_->peer(other), launched_world);
}

int LaunchedJob::count_neighbours(const std::vector<int>& host_ranks) const {
  const int node_size = settings_.node_size;
  return static_cast<int>(std::ranges::count_if(host_ranks, [&](int other) {
    return node_size == 0 || other / node_size == rank() / node_size;
  }));
}

void LaunchedJob::publish_card() {
  // If the launcher does not say where the ranks are, any of them may be near or far.
  const bool knows_hosts = bootstrap_->knows_hosts();
  const std::vector<int> host_ranks = knows_hosts ? bootstrap_->local_ranks() : std::vector<int>();
  const int neighbours = knows_hosts ? count_neighbours(host_ranks) : size();
  // It takes three ranks for packages or caches to change an algorithm.
  network_.find_place(neighbours > 2);
  if (neighbours > 1) network_.open_within_node();
  const bool is_contained = size() > 1 && is_apart_from_launcher_;
  try {
    if (neighbours < size() || !knows_hosts || is_contained)
      network_.open_between_nodes(std::ssize(host_ranks) == size() && !is_contained, size());
  } catch (const Error& error) {
    if (neighbours < size()) throw;
    why_no_network_ = error;  // The cards may yet show that none is needed.
  }
  exchange_.emplace(engine_, *bootstrap_, engine_.peers.own_card().encode());
}

void LaunchedJob::await_cards(const std::vector<int>& ranks) {
  if (std::ssize(ranks) == size() || !bootstrap_->knows_hosts()) {
    exchange_.value().await_all();
  } else {
    for (const int other : ranks) exchange_.value().await(other);
    if (ranks.size() > 1 && !bootstrap_->job_name()) exchange_.value().await(0);
  }
  if (ranks.size() > 1 && !has_compared_containers_) find_ways_between_containers();
}

std::uint64_t LaunchedJob::first_name() {
  if (!first_name_) first_name_ = bootstrap_->job_name();
  if (!first_name_) first_name_ = card_at(0).identity;
  return *first_name_;
}

Card LaunchedJob::fetch_card(int rank) {
  Card card = Card::decode(bootstrap_->look_up(rank));
  if (world_->state == World::State::forming &&
      bootstrap_->host_of(rank) == bootstrap_->host_of(this->rank()))
    host_cpus_.merge(card.cpus);
  return card;
}

void LaunchedJob::open(std::function<std::string()> answer) {
  const std::vector<int> host_ranks = bootstrap_->local_ranks();
  const int neighbours = count_neighbours(host_ranks);
  if (why_no_network_ && neighbours < size()) throw Error(*why_no_network_);
  // With sessions, some of the host's ranks may not have begun to use MPI.
  std::vector<int> present = host_ranks;
  std::erase_if(present, [&](int other) { return !has_card_of(other); });
  for (const int other : present) card_at(other);
  world_->options.wait_policy =
      wait_policy_for(static_cast<int>(present.size()), host_cpus_,
                      static_cast<int>(std::ranges::find(present, rank()) - present.begin()));
  if (has_card_of(0)) warn_of_fallback(present);

  const auto contact_of = [this, host_ranks](int other) -> std::optional<FailureDetector::Contact> {
    if (!has_card_of(other) || (!has_compared_containers_ && bootstrap_->is_lock_step()))
      return std::nullopt;
    const bool is_here = std::ranges::binary_search(host_ranks, other) &&
                         (network_namespaces_.empty() ||
                          network_namespaces_.at(other) == network_namespaces_.at(rank()));
    return FailureDetector::Contact{all_members_->peer(other), launched_world, is_here};
  };
  network_.open_world(*world_, {.contact_of = contact_of,
                                .watches_this_host = !bootstrap_->is_own_launcher(),
                                .is_launched = true,
                                .answer = std::move(answer)});
  if (bootstrap_->is_tolerant() && neighbours < size()) {
    exchange_.value().await_all();
    network_.make_connections(*world_);
    barrier_at_launcher({});
  }
  bootstrap_->introduce(engine_.peers.own_card().encode());
}

// Rank 0 speaks for every host that has the same trouble, and a host's first rank for any other.
void LaunchedJob::warn_of_fallback(const std::vector<int>& host_ranks) const {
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

std::vector<CpuSet> LaunchedJob::cpus_of_ranks_so_far() {
  if (!bootstrap_->knows_hosts()) exchange_.value().await_all();
  std::vector<CpuSet> all;
  for (const int other : bootstrap_->local_ranks()) {
    if (other >= rank()) break;
    exchange_.value().await(other);
    all.push_back(Card::decode(bootstrap_->look_up(other)).cpus);
  }
  all.push_back(engine_.peers.own_card().cpus);
  return all;
}

const Failure* LaunchedJob::first_failure() const {
  if (!world_->losses.empty()) return &world_->losses.front();
  return world_->failure ? &*world_->failure : nullptr;
}

void LaunchedJob::barrier_by_messages(const Communicator& everyone,
                                      const Dependencies& dependencies) {
  const auto wait_until = [&](auto is_met) {
    engine_.progress.block_until([&] { return is_met() || first_failure() != nullptr; },
                                 [&](Dependencies& all) { all = dependencies; });
    if (first_failure() != nullptr) throw first_failure()->error();
  };
  wait_until([&] { return engine_.messaging.routes.flush(); });
  const Context context =
      for_collectives(internal_context(everyone.context(), InternalUse::membership));
  message_barrier_.run({*world_, all_members_, context}, [&](const Request& request) {
    wait_until([&] { return request.is_done; });
  });
}

void LaunchedJob::barrier_at_launcher(const Dependencies& dependencies) {
  const auto wait_until = [&](auto is_met) {
    engine_.progress.block_until([&] { return is_met() || first_failure() != nullptr; },
                                 [&](Dependencies& all) { all = dependencies; });
  };
  wait_until([&] { return engine_.messaging.routes.flush(); });
  if (first_failure() != nullptr) throw first_failure()->error();
  has_barrier_ended_ = false;
  bootstrap_->start_barrier([this] {
    has_barrier_ended_ = true;
    engine_.progress.lock().doorbell().ring();
  });
  const auto has_ended = [&] { return has_barrier_ended_.load(); };
  wait_until(has_ended);
  // Either a peer has heard the barrier end before us and closed its connections, or it is lost.
  if (!engine_.progress.wait_until(has_ended, engine_.progress.now() + most_barrier_skew))
    throw first_failure()->error();
}

void LaunchedJob::finalize(const Communicator& everyone, Agreements& agreements,
                           const std::function<void()>& settle) {
  const Dependencies dependencies{everyone.dependency_on(Dependency::Kind::end_of_job)};
  // The launcher's barrier cannot be trusted once a rank has died.
  const bool outlives_ranks = bootstrap_->is_tolerant() ||
                              (!world_->losses.empty() && agreements.has_any_in(launched_world));
  // A rank that waits here may yet have to answer a peer whose card it lacks. If the launcher could
  // not give that card during its barrier, the barrier comes only when all messages are over.
  const bool uses_messages = !outlives_ranks && bootstrap_->is_lock_step();
  const auto barrier = [&] {
    if (uses_messages) return barrier_by_messages(everyone, dependencies);
    if (!outlives_ranks) return barrier_at_launcher(dependencies);
    const auto agreement = agreements.start(
        {*world_, all_members_, internal_context(everyone.context(), InternalUse::membership)});
    engine_.progress.block_until([&] { return agreement->is_reached(); },
                                 [&](Dependencies& all) { all = dependencies; });
  };
  barrier();
  if (!outlives_ranks) network_.detector().stop_calling(launched_world);
  settle();
  barrier();
  if (uses_messages) barrier_at_launcher(dependencies);
  if (outlives_ranks) network_.flush();
}

std::uint64_t LaunchedJob::node_of(int rank) {
  const auto container = network_namespaces_.find(rank);
  return container == network_namespaces_.end()
             ? agreed_node_of(rank)
             : hash_together(agreed_node_of(rank), container->second);
}

std::uint64_t LaunchedJob::agreed_node_of(int rank) {
  std::optional<std::uint64_t>& node = nodes_[static_cast<std::size_t>(rank)];
  if (!node) {
    const int part = settings_.node_size > 0 ? rank / settings_.node_size : 0;
    node = hash_together(bootstrap_->host_of(rank), static_cast<std::uint64_t>(part));
  }
  return *node;
}

}  // namespace troupe
