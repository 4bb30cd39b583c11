#include "support/cluster.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "base/error.h"

namespace troupe::testing {

struct Cluster::Network {
  struct Delivery {
    PeerId partner = 0;
    std::function<void(Listener&)> run;
  };
  struct Mailbox {
    std::vector<Delivery> deliveries;
    Doorbell doorbell;
    bool is_broken = false;
    bool is_dead = false;
    std::set<PeerId> forgotten;
  };
  struct Link {  // One direction of one node's.
    std::size_t messages = 0;
    std::size_t bytes = 0;
  };
  struct Meter {
    std::map<std::uint64_t, Link> outward;
    std::map<std::uint64_t, Link> inward;
    std::vector<std::function<void()>> next_round;
  };

  Network(int size, const ClusterOptions& options)
      : options(options), random(options.seed), mailboxes(static_cast<std::size_t>(size)) {
    for (int rank = 0; rank < size; ++rank) cards.push_back({.place = options.place_of(rank)});
  }

  void post(PeerId to, PeerId partner, std::function<void(Listener&)> run) {
    const std::scoped_lock lock(mutex);
    if (mailboxes[to].is_dead) return;
    mailboxes[to].deliveries.push_back({partner, std::move(run)});
    ++in_flight;
    if (has_threads) mailboxes[to].doorbell.ring();
  }

  // Any of the waiting deliveries, or sometimes none.
  Delivery take(PeerId owner) {
    const std::scoped_lock lock(mutex);
    if (mailboxes[owner].is_broken) fail(ErrorClass::peer_lost, "the test broke this transport");
    std::vector<Delivery>& waiting = mailboxes[owner].deliveries;
    if (waiting.empty() || random() % 4 == 0) return {};
    std::swap(waiting[random() % waiting.size()], waiting.back());
    Delivery delivery = std::move(waiting.back());
    waiting.pop_back();
    --in_flight;
    return mailboxes[owner].forgotten.contains(delivery.partner) ? Delivery() : delivery;
  }

  ClusterOptions options;
  std::vector<Card> cards;
  std::mutex mutex;
  std::mt19937 random;
  std::vector<Mailbox> mailboxes;
  std::size_t in_flight = 0;
  std::atomic<std::size_t> messages_between_nodes = 0;
  bool has_threads = false;
  bool holds_messages = false;
  std::vector<std::function<void()>> held;
  std::optional<Meter> meter;
};

class Cluster::MemoryDirectory final : public Directory {
 public:
  MemoryDirectory(const Network& network, PeerId self) : network_(network), self_(self) {}
  const Card& card_of(PeerId peer) override { return network_.cards.at(peer); }
  std::uint64_t own_name() override { return self_; }
  std::optional<PeerId> peer_named(std::uint64_t name) override {
    return static_cast<PeerId>(name);
  }

 private:
  const Network& network_;
  PeerId self_;
};

// Payloads are read as late as the rules allow, which catches a buffer that is reused too soon.
class Cluster::MemoryTransport final : public Transport {
 public:
  MemoryTransport(Network& network, Listener& listener, PeerId self)
      : network_(network), listener_(listener), self_(self) {}

  std::string describe(PeerId /*peer*/) override { return "memory"; }
  std::size_t eager_limit() const override { return 256; }

  void send(PeerId peer, Outgoing& outgoing) override {
    const std::uint64_t from = network_.cards[self_].place.node;
    const std::uint64_t to = network_.cards[peer].place.node;
    const bool is_notice = !Engine::is_message(outgoing.header);
    const std::function<void()> later = [this, peer, &outgoing] { dispatch(peer, outgoing); };
    if (from != to) ++network_.messages_between_nodes;
    if (network_.holds_messages && !is_notice) return network_.held.push_back(later);
    if (!network_.meter || from == to || is_notice) return dispatch(peer, outgoing);
    for (Network::Link* link : {&network_.meter->outward[from], &network_.meter->inward[to]}) {
      ++link->messages;
      link->bytes += outgoing.payload.size();
    }
    network_.meter->next_round.push_back(later);
  }

  void dispatch(PeerId peer, Outgoing& outgoing) {
    if (outgoing.is_offer) {
      return network_.post(peer, self_,
                           [self = self_, header = outgoing.header, &outgoing](Listener& receiver) {
                             receiver.on_offer(self, header, reinterpret_cast<Ticket>(&outgoing));
                           });
    }
    const auto depart = [this, peer, &outgoing](Listener& sender) {
      network_.post(peer, self_,
                    [self = self_, header = outgoing.header, bytes = packed(outgoing.payload)](
                        Listener& receiver) { receiver.on_message(self, header, bytes); });
      sender.on_sent(outgoing);
    };
    if (outgoing.header.sequence % 2 == 0) return depart(listener_);
    network_.post(self_, peer, depart);
  }

  void fetch(PeerId peer, Incoming& incoming) override {
    Outgoing& outgoing = *reinterpret_cast<Outgoing*>(incoming.ticket);
    const std::size_t wanted = network_.meter ? 0 : incoming.destination.buffer.size();
    network_.post(peer, self_, [this, peer, wanted, &incoming, &outgoing](Listener& sender) {
      network_.post(
          self_, peer,
          [&incoming, bytes = packed(outgoing.payload.slice(0, wanted))](Listener& receiver) {
            constexpr std::size_t fragment = 192;
            for (std::size_t at = 0; at < bytes.size(); at += fragment) {
              incoming.destination.write(
                  at, std::span(bytes).subspan(at, std::min(fragment, bytes.size() - at)));
            }
            receiver.on_fetched(incoming);
          });
      sender.on_sent(outgoing);
    });
  }

  void forget(PeerId peer) override { network_.mailboxes[self_].forgotten.insert(peer); }

  bool poll() override {
    const Network::Delivery delivery = network_.take(self_);
    if (delivery.run) delivery.run(listener_);
    return static_cast<bool>(delivery.run);
  }

  Sleep prepare_to_sleep() override {
    const std::scoped_lock lock(network_.mutex);
    network_.mailboxes[self_].doorbell.silence();
    return network_.mailboxes[self_].deliveries.empty() ? Sleep::until_woken : Sleep::not_now;
  }
  int descriptor() const override { return network_.mailboxes[self_].doorbell.descriptor(); }

 private:
  static std::vector<std::byte> packed(const Buffer& buffer) {
    std::vector<std::byte> bytes(buffer.size());
    buffer.read(0, bytes);
    return bytes;
  }

  Network& network_;
  Listener& listener_;
  PeerId self_;
};

Cluster::Cluster(int size, const ClusterOptions& options)
    : network_(std::make_unique<Network>(size, options)) {
  std::vector<PeerId> peers(static_cast<std::size_t>(size));
  std::iota(peers.begin(), peers.end(), 0);
  for (const PeerId self : peers) {
    Engine& engine = *engines_.emplace_back(std::make_unique<Engine>());
    engine.connect(
        {.directory =
             directories_.emplace_back(std::make_unique<MemoryDirectory>(*network_, self)).get(),
         .self = self,
         .peer_count = peers.size(),
         .within_node = std::make_unique<MemoryTransport>(*network_, engine, self),
         .between_nodes = std::make_unique<MemoryTransport>(*network_, engine, self),
         .unexpected_limit = options.unexpected_limit,
         .is_tolerant = options.is_tolerant});
    worlds_.emplace_back(engine, std::make_shared<const Group>(peers, self),
                         derive_context(options.seed, 0));
  }
}

Cluster::~Cluster() = default;

void Cluster::run_until(const std::function<bool()>& is_met) {
  const auto advance = [&](PeerId rank) {
    return !network_->mailboxes[rank].is_dead && engines_[rank]->progress();
  };
  while (!is_met()) {
    if (network_->in_flight > 0) {
      advance(network_->random() % engines_.size());
      continue;
    }
    bool has_moved = false;
    for (PeerId rank = 0; rank < engines_.size(); ++rank) has_moved |= advance(rank);
    if (!has_moved && network_->in_flight == 0)
      throw std::logic_error("deadlock: nothing is in flight");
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
    tasks.push_back(start(collectives::Team(worlds_[rank], verdicts[rank])));
    if (network_->random() % 8 == 0) settle();
  }
  run_until([&] { return std::ranges::all_of(tasks, &Task::is_done); });
  for (const Task& task : tasks) task.rethrow_failure();
  for (const collectives::FirstError& verdict : verdicts) {
    if (verdict) std::rethrow_exception(verdict);
  }
}

// In each round the nodes do all that they can, and then all that they have sent each other
// arrives.
Traffic Cluster::measure(const std::function<Task(const collectives::Team&)>& start) {
  Network::Meter& meter = network_->meter.emplace(Network::Meter{});
  collectives::FirstError verdict;
  std::vector<Task> tasks;
  tasks.reserve(worlds_.size());
  for (Communicator& world : worlds_) tasks.push_back(start(collectives::Team(world, verdict)));

  Traffic traffic;
  for (;; ++traffic.rounds) {
    while (network_->in_flight > 0) {
      for (PeerId rank = 0; rank < engines_.size(); ++rank) {
        while (!network_->mailboxes[rank].deliveries.empty()) engines_[rank]->progress();
      }
    }
    if (meter.next_round.empty()) break;
    for (const auto& send : std::exchange(meter.next_round, {})) send();
    // A task whose last send has just gone has no delivery to wake it.
    for (const auto& engine : engines_) engine->progress.advance();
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
  const auto victim = static_cast<PeerId>(rank);
  Network& network = *network_;
  network.mailboxes[victim].is_dead = true;
  for (Network::Mailbox& mailbox : network.mailboxes) {
    network.in_flight -= std::erase_if(mailbox.deliveries, [&](const Network::Delivery& delivery) {
      return mailbox.is_dead || (delivery.partner == victim && network.random() % 2 == 0);
    });
  }
  for (PeerId other = 0; other < engines_.size(); ++other)
    network.post(other, other,
                 [victim](Listener& listener) { listener.on_lost(victim, "it was killed"); });
}

bool Cluster::is_alive(int rank) const {
  return !network_->mailboxes.at(static_cast<std::size_t>(rank)).is_dead;
}

void Cluster::hold_messages(bool holds) {
  network_->holds_messages = holds;
  for (const auto& send : std::exchange(network_->held, {})) send();
}

void Cluster::break_transport(int rank) {
  network_->mailboxes.at(static_cast<std::size_t>(rank)).is_broken = true;
}

std::size_t Cluster::messages_between_nodes() const { return network_->messages_between_nodes; }

std::vector<std::byte> pattern(int owner, std::size_t size) {
  std::vector<std::byte> bytes(size);
  for (std::size_t index = 0; index < size; ++index) {
    bytes[index] = static_cast<std::byte>(static_cast<std::size_t>(owner) * 37 + index % 251 + 1);
  }
  return bytes;
}

}  // namespace troupe::testing
