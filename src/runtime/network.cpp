#include "runtime/network.h"

#include <unistd.h>

#include "base/archive.h"
#include "topology/caches.h"
#include "transport/local_sockets.h"
#include "transport/shm/shm_transport.h"
#include "transport/tcp/tcp_transport.h"
#include "transport/ucx/tcp_settings.h"
#include "transport/ucx/ucx_transport.h"

namespace troupe {
namespace {

Card& make_card(Peers& peers, bool may_use_nccl) {
  return peers.own_card() = {.identity = random_number(),
                             .secret = random_number(),
                             .has_membarrier = shm::register_for_membarrier(),
                             .cpus = allowed_cpus(),
                             .may_use_nccl = may_use_nccl,
                             .description = fmt::format("process {} on {}", getpid(), host_name()),
                             .container = Container::of_this_process()};
}

}  // namespace

Network::Network(Engine& engine, const Settings& settings, bool may_use_nccl,
                 std::function<const Topology&()> topology)
    : engine_(engine),
      settings_(settings),
      topology_(std::move(topology)),
      card_(make_card(engine.peers, may_use_nccl)),
      detector_(engine.peers, std::chrono::seconds(settings.silence_limit)) {}

Network::~Network() {
  engine_.faults.detector = nullptr;
  engine_.messaging.routes.use_node_transport(nullptr);
  engine_.messaging.routes.use_network_transport(nullptr);
  engine_.messaging.routes.use_stream_transport(nullptr);
}

void Network::find_place(bool is_worth_finding) {
  if (!std::exchange(has_place_, true) && is_worth_finding)
    card_.place = topology_().place_of(card_.cpus);
}

void Network::open_within_node() {
  if (within_node_) return;
  card_.core_cache_bytes = core_cache_bytes().value_or(card_.core_cache_bytes);
  within_node_ =
      std::make_unique<shm::ShmTransport>(engine_.messaging, engine_.peers, engine_.heap);
}

// A host with verbs opens both transports, since some of its peers may have only TCP.
void Network::open_between_nodes(bool is_one_host, int job_size) {
  if (card_.has_network_address()) return;
  std::vector<std::string> nearest;
  if (active_verbs_ports().size() > 1) nearest = topology_().nearest_network_cards(card_.cpus);
  const auto devices = ucx::Devices::find(nearest, is_one_host);
  tcp::Options options;
  if (!settings_.always_ucx)
    options = ucx::configured_tcp_options(ucx::Library::load(), devices.interfaces);
  std::vector<Interface> used = options.interfaces;
  const bool has_tcp = !used.empty();
  if (!has_tcp || !devices.verbs_ports.empty()) start_ucx(devices, job_size, has_tcp);
  if (has_tcp) {
    options.silence_limit = std::chrono::seconds(settings_.silence_limit);
    options.congestion_control = tcp::choose_congestion_control(settings_.tcp_congestion);
    tcp_ = std::make_unique<tcp::TcpTransport>(engine_.messaging, engine_.peers, engine_.pool(),
                                               std::move(options));
  } else {
    used = ucx_->worker().interfaces().empty() ? devices.interfaces : ucx_->worker().interfaces();
  }
  if (ucx_) card_.network_address = to_bytes(ucx_->worker().address());
  card_.whereabouts = fmt::format("{} ({})", host_name(),
                                  ucx_ ? ucx_->worker().describe_addresses() : describe(used));
  if (is_one_host) return;
  std::erase_if(used,
                [](const Interface& interface) { return interface.address == loopback().address; });
  card_.detector_addresses = detector_.sockets().listen_on(used);
}

void Network::start_ucx(const ucx::Devices& devices, int job_size, bool is_only_for_verbs) {
  if (ucx_) return;
  ucx_ = std::make_unique<ucx::UcxTransport>(
      engine_.messaging, engine_.peers, engine_.pool(),
      ucx::WorkerOptions{devices, std::chrono::seconds(settings_.silence_limit), job_size});
  card_.why_not_verbs = ucx_->worker().why_not_verbs();
  if (is_only_for_verbs && !ucx_->worker().uses_verbs()) ucx_.reset();
}

void Network::listen_in_folder(const std::string& folder) {
  use_socket_folder(folder);
  if (within_node_) within_node_->listen_in_folder();
  detector_.sockets().listen_locally(card_, true);
}

// A port needs TCP even if the settings keep messages to verbs.
tcp::Options Network::options_for_port(bool is_for_this_host) const {
  const std::vector<Interface> usual = ucx::Devices::find({}, is_for_this_host).interfaces;
  tcp::Options options;
  if (!is_for_this_host) options = ucx::configured_tcp_options(ucx::Library::load(), usual);
  if (options.interfaces.empty()) options.interfaces = usual;
  options.silence_limit = std::chrono::seconds(settings_.silence_limit);
  return options;
}

std::shared_ptr<World> Network::form_world(bool is_launched) {
  std::shared_ptr<World> world = engine_.worlds.form(is_launched);
  detector_.add_world(world->number);
  return world;
}

// Until the first world opens nothing is polled, and what peers send waits in the kernel.
void Network::open_world(World& world, FailureDetector::Options options) {
  engine_.faults.detector = &detector_;
  engine_.messaging.routes.use_node_transport(within_node_.get());
  engine_.messaging.routes.use_network_transport(ucx_.get());
  engine_.messaging.routes.use_stream_transport(tcp_.get(), settings_.unexpected_limit / 4);
  if (world.state == World::State::forming) {
    options.rank = world.options.rank;
    options.size = world.options.size;
    options.is_partial = world.options.is_partial;
    options.is_bridge = world.options.is_bridge;
    detector_.start(world.number, std::move(options), engine_.progress.now());
    if (world.options.rank == 0)
      engine_.explainer.say_once(fmt::format("waiting: {}", world.options.wait_policy.description));
  }
  engine_.worlds.open(world);
}

void Network::close_world(World& world, const Failure& why) {
  engine_.worlds.close(world, why);
  detector_.remove_world(world.number);
}

void Network::make_connections(World& world) {
  if (!ucx_) return;
  Routes& routes = engine_.messaging.routes;
  for (auto& [rank, member] : world.members()) {
    if (world.has_failures ||
        std::ssize(world.members()) > ucx::workarounds::most_members_to_connect_early)
      break;
    // Asking sends it a word.
    if (distance_to(member) == Route::Distance::network) routes.has_died(member);
  }
  engine_.progress.wait_until([&] { return world.has_failures || routes.flush(); },
                              engine_.progress.now() + ucx::workarounds::time_to_connect_early);
}

void Network::flush(Duration most_to_wait) {
  engine_.progress.wait_until([&] { return engine_.messaging.routes.flush(); },
                              engine_.progress.now() + most_to_wait);
}

WaitPolicy wait_policy_for(int rank_count, const CpuSet& cpus, int position) {
  const auto cpu_count = static_cast<int>(cpus.size());
  const std::optional<int> quota = cpu_quota();
  WaitPolicy policy = choose_wait_policy(rank_count, cpu_count, quota);
  if (cpu_count > 1 && rank_count > cpu_count && rank_count % cpu_count == 0 && !quota)
    policy.home_cpu = *std::next(cpus.begin(), position / (rank_count / cpu_count));
  return policy;
}

}  // namespace troupe
