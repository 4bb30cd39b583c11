#include "support/cluster.h"

#include <algorithm>
#include <numeric>
#include <thread>

#include "collectives/node/opening.h"
#include "diagnosis/diagnosis.h"
#include "support/memory_network.h"

namespace troupe::testing {
namespace {

// Takes the place of a protocol, and ends both requests with nothing moved.
class Elision final : public rendezvous::Protocol {
 public:
  Elision(rendezvous::ProtocolId id, Messaging& messaging)
      : Protocol(id, messaging, messaging.rendezvous.sends()) {
    messaging.rendezvous.use(*this);
  }

  bool get(const Route& route, rendezvous::Incoming& incoming) override {
    post_step(route, {.handle = incoming.request.send});
    owner_.on_receive_ended(incoming);
    return true;
  }

  bool on_step(PeerId /*peer*/, const rendezvous::Step& step,
               std::span<const std::byte> /*payload*/) override {
    owner_.on_send_ended(*sends_.take(step.handle).outgoing);
    return false;
  }
};

}  // namespace

class Cluster::ManualClock final : public Clock {
 public:
  explicit ManualClock(const MemoryNetwork& network) : network_(network) {}

  Time now() const override { return time; }

  // Threads wake each other, and time stands still for them.
  void sleep(std::span<pollfd> descriptors, Time deadline) override {
    if (network_.has_threads)
      return steady().sleep(descriptors,
                            deadline == never ? never : steady().now() + (deadline - time));
    if (deadline == never) throw std::logic_error("deadlock: nothing could end this sleep");
    time = std::max(time, deadline);
  }

  Time time{std::chrono::hours(1)};

 private:
  const MemoryNetwork& network_;
};

struct Cluster::Process final : Peers::Job {
  Process(Cluster& cluster, const Place& place)
      : cluster(cluster),
        host(static_cast<int>(cluster.processes_.size())),
        engine(*cluster.clock_),
        transport(*cluster.network_, engine, place) {}

  int rank() const override { return host; }
  int size() const override { return job_size; }
  std::uint64_t first_name() override { return 1; }
  Card fetch_card(int rank) override {
    return cluster.processes_.at(static_cast<std::size_t>(rank))->engine.peers.own_card();
  }

  Communicator launch(int rank_count, const ClusterOptions& options) {
    job_size = rank_count;
    const auto group = std::make_shared<const Group>(engine.peers.add(*this));
    engine.peers.own_card().name_in_job = engine.peers.own_card().identity;
    World& world = *engine.worlds.form(true);
    world.options = {.rank = host,
                     .size = rank_count,
                     .node_of =
                         [this](int rank) {
                           return cluster.network_->mailboxes[static_cast<std::size_t>(rank)].node;
                         },
                     .unexpected_limit = options.unexpected_limit,
                     .wait_policy = options.wait_policy,
                     .is_tolerant = options.is_tolerant};
    for (int rank = 0; rank < rank_count; ++rank)
      world.add_member(rank, group->peer(rank), launched_world);
    engine.worlds.open(world);
    return {world, group, derive_context(options.seed, 0)};
  }

  Cluster& cluster;
  int host;
  int job_size = 0;
  Engine engine;
  MemoryTransport transport;
  Diagnosis diagnosis{engine};
  std::deque<Elision> elisions;
};

Cluster::Cluster(int size, const ClusterOptions& options)
    : network_(std::make_unique<MemoryNetwork>(options.seed)),
      clock_(std::make_unique<ManualClock>(*network_)) {
  for (int rank = 0; rank < size; ++rank) add_process(options.place_of(rank));
  for (const auto& process : processes_) worlds_.push_back(process->launch(size, options));
}

Cluster::~Cluster() = default;

Diagnosis& Cluster::diagnosis(int rank) {
  return processes_.at(static_cast<std::size_t>(rank))->diagnosis;
}

Engine& Cluster::add_process(const Place& place) {
  return processes_.emplace_back(std::make_unique<Process>(*this, place))->engine;
}

Time Cluster::now() const { return clock_->time; }

bool Cluster::advance(std::size_t host) {
  const MemoryNetwork::Mailbox& mailbox = network_->mailboxes[host];
  return !mailbox.is_dead && !mailbox.is_stalled && processes_[host]->engine.progress.advance();
}

void Cluster::run_until(const std::function<bool()>& is_met) {
  while (!is_met()) {
    if (network_->in_flight > 0) {
      advance(network_->random() % processes_.size());
      continue;
    }
    // Only the first to move does, so ranks in an area also run in an order that the seed gives.
    bool has_moved = false;
    const std::size_t first = network_->random();
    for (std::size_t turn = 0; turn < processes_.size() && !has_moved; ++turn)
      has_moved = advance((first + turn) % processes_.size());
    if (!has_moved && network_->in_flight == 0)
      throw std::logic_error("deadlock: nothing is in flight");
  }
}

void Cluster::pass(Duration time) {
  constexpr std::chrono::milliseconds tick{200};
  for (const Time end = now() + time; now() < end;) {
    clock_->time += tick;
    for (std::size_t host = 0; host < processes_.size(); ++host) {
      const MemoryNetwork::Mailbox& mailbox = network_->mailboxes[host];
      if (!mailbox.is_dead && !mailbox.is_stalled) processes_[host]->engine.progress.tick();
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      settle();
      for (std::size_t host = 0; host < processes_.size(); ++host) has_moved |= advance(host);
      has_moved |= network_->in_flight > 0;
    }
  }
}

void Cluster::settle() {
  run_until([&] { return network_->in_flight == 0; });
}

void Cluster::run(const std::function<Task(const collectives::Team&)>& start) {
  std::vector<std::size_t> order(worlds_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, network_->random);
  std::vector<collectives::FirstError> verdicts(worlds_.size());
  std::vector<Task> tasks;
  for (const std::size_t rank : order) {
    tasks.push_back(start(next_call(static_cast<int>(rank), verdicts[rank])));
    if (network_->random() % 8 == 0) settle();
  }
  run_until([&] { return std::ranges::all_of(tasks, &Task::is_done); });
  for (const Task& task : tasks) task.rethrow_failure();
  for (const collectives::FirstError& verdict : verdicts) {
    if (verdict) std::rethrow_exception(verdict);
  }
}

collectives::Team Cluster::next_call(int rank, collectives::FirstError& first_error) {
  collectives::Team team(world(rank), first_error);
  team.use_areas(team.communicator_areas());
  return team;
}

void Cluster::open_areas() {
  for (Communicator& each : worlds_) {
    if (each.record() == nullptr) each.open_record({"the world"});
  }
  run([](const collectives::Team& team) {
    return team.spans_nodes() && team.hierarchy() == nullptr ? Task()
                                                             : collectives::open_areas(team);
  });
  for (const Communicator& each : worlds_) {
    if (each.record()->areas[0].refusal_count > 0) throw std::logic_error("areas were refused");
  }
}

// In each round the nodes do all that they can, and then all that they have sent each other
// arrives.
Traffic Cluster::measure(const std::function<Task(const collectives::Team&)>& start) {
  using enum rendezvous::ProtocolId;
  for (const auto& process : processes_) {
    if (!process->elisions.empty()) continue;
    for (const auto id : {zero_copy, pipeline})
      process->elisions.emplace_back(id, process->engine.messaging);
  }
  MemoryNetwork::Meter& meter = network_->meter.emplace(MemoryNetwork::Meter{});
  collectives::FirstError verdict;
  std::vector<Task> tasks;
  tasks.reserve(worlds_.size());
  for (Communicator& world : worlds_) tasks.push_back(start(collectives::Team(world, verdict)));

  Traffic traffic;
  for (;; ++traffic.rounds) {
    while (network_->in_flight > 0) {
      for (std::size_t host = 0; host < processes_.size(); ++host) {
        while (!network_->mailboxes[host].deliveries.empty()) advance(host);
      }
    }
    if (meter.next_round.empty()) break;
    for (const auto& send : std::exchange(meter.next_round, {})) send();
    // A task whose last send has just gone has no delivery to wake it.
    for (const auto& process : processes_) process->engine.progress.advance();
  }
  if (!std::ranges::all_of(tasks, &Task::is_done))
    throw std::logic_error("deadlock: nothing is in flight");
  for (const Task& task : tasks) task.rethrow_failure();
  if (verdict) std::rethrow_exception(verdict);

  for (const auto* links : {&meter.outward, &meter.inward}) {
    for (const auto& [node, link] : *links) {
      traffic.messages = std::max(traffic.messages, link.messages);
      traffic.bytes = std::max(traffic.bytes, link.bytes);
    }
  }
  for (const auto& [end, bytes] : meter.by_rank)
    traffic.bytes_of_a_rank = std::max(traffic.bytes_of_a_rank, bytes);
  network_->meter.reset();
  return traffic;
}

void Cluster::run_threads(const std::function<void(Communicator&)>& work) {
  network_->has_threads = true;
  std::vector<std::jthread> threads;
  threads.reserve(worlds_.size());
  for (Communicator& world : worlds_) threads.emplace_back([&] { work(world); });
}

void Cluster::kill(int rank) {
  const auto victim = static_cast<std::size_t>(rank);
  MemoryNetwork& network = *network_;
  network.mailboxes[victim].is_dead = true;
  for (MemoryNetwork::Mailbox& mailbox : network.mailboxes) {
    network.in_flight -= std::erase_if(mailbox.deliveries, [&](const auto& delivery) {
      return mailbox.is_dead || (delivery.partner == victim && network.random() % 2 == 0);
    });
  }
  for (std::size_t other = 0; other < processes_.size(); ++other) {
    network.post(other, other,
                 [this, other, victim] { processes_[other]->transport.report_loss(victim); });
  }
}

bool Cluster::is_alive(int rank) const {
  return !network_->mailboxes.at(static_cast<std::size_t>(rank)).is_dead;
}

void Cluster::hold_messages(bool holds) {
  network_->holds_messages = holds;
  for (const auto& send : std::exchange(network_->held, {})) send();
}

void Cluster::stall(int rank, bool is_stalled) {
  const auto host = static_cast<std::size_t>(rank);
  MemoryNetwork::Mailbox& mailbox = network_->mailboxes.at(host);
  mailbox.is_stalled = is_stalled;
  network_->in_flight -= mailbox.deliveries.size();
  for (auto& [partner, run] : std::exchange(mailbox.deliveries, {}))
    network_->post(host, partner, std::move(run));
  if (is_stalled) return;
  for (const auto& resume : std::exchange(mailbox.after_stall, {})) resume();
}

void Cluster::break_transport(int rank) {
  network_->mailboxes.at(static_cast<std::size_t>(rank)).is_broken = true;
}

std::size_t Cluster::messages_between_nodes() const { return network_->messages_between_nodes; }

std::size_t Cluster::most_transfers(int rank) const {
  return processes_.at(static_cast<std::size_t>(rank))->transport.most_transfers();
}

std::vector<std::byte> pattern(int owner, std::size_t size) {
  std::vector<std::byte> bytes(size);
  for (std::size_t index = 0; index < size; ++index) {
    bytes[index] = static_cast<std::byte>(static_cast<std::size_t>(owner) * 37 + index % 251 + 1);
  }
  return bytes;
}

}  // namespace troupe::testing
