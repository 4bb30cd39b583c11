// A network between engines in one process, which delays and reorders by a seed.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <random>
#include <vector>

#include "engine/engine.h"

namespace troupe::testing {

class MemoryTransport;

// A *host* is an engine's place on it. The identity in an engine's card is its host plus one.
struct MemoryNetwork {
  using Host = std::size_t;

  struct Delivery {
    Host partner = 0;
    std::function<void()> run;
  };
  struct Mailbox {
    MemoryTransport* transport = nullptr;
    std::uint64_t node = 0;
    std::vector<Delivery> deliveries;
    Doorbell doorbell;
    bool is_broken = false;
    bool is_dead = false;
    bool is_stalled = false;
    std::vector<std::function<void()>> after_stall;
  };
  struct Link {  // One direction of one node's.
    std::size_t messages = 0;
    std::size_t bytes = 0;
  };
  struct Meter {
    std::map<std::uint64_t, Link> outward;
    std::map<std::uint64_t, Link> inward;
    std::map<std::pair<Host, bool>, std::size_t> by_rank;  // Bytes out of each, and into it.
    std::vector<std::function<void()>> next_round;
  };

  explicit MemoryNetwork(unsigned seed) : random(seed) {}

  void post(Host to, Host partner, std::function<void()> run);
  // Any of the waiting deliveries, or sometimes none.
  Delivery take(Host owner);

  std::mutex mutex;
  std::mt19937 random;
  std::deque<Mailbox> mailboxes;
  std::size_t in_flight = 0;
  std::atomic<std::size_t> messages_between_nodes = 0;
  bool has_threads = false;
  bool holds_messages = false;
  std::vector<std::function<void()>> held;
  std::optional<Meter> meter;
};

// It reads payloads as late as the rules allow, which catches a buffer that is reused too soon, and
// lets go of them as late too.
class MemoryTransport final : public NetworkTransport {
 public:
  using Host = MemoryNetwork::Host;
  static constexpr std::size_t largest_payload = 256;

  // Takes the next host, and gives the engine its card.
  MemoryTransport(MemoryNetwork& network, Engine& engine, const Place& place);

  // As the network would on finding that host dead.
  void report_loss(Host host);
  // The most sends, exposures and gets that it has had under way at once.
  std::size_t most_transfers() const { return most_transfers_; }

  std::string describe(PeerId /*peer*/) override { return "memory"; }
  std::size_t eager_limit() const override { return largest_payload; }
  shm::Link* open(PeerId peer) override;
  void send(const Route& route, Outgoing& outgoing) override;
  void post(const Route& route, const Header& header, std::span<const std::byte> payload) override;
  void expose(const Route& route, Outgoing& outgoing) override;
  void get(const Route& route, Get& get) override;
  void decline(Key key) override { declined_.push_back(key); }
  void withdraw(const Route& route) override;
  void disconnect(PeerId peer, bool is_graceful) override;

  bool poll() override;
  void tick(Time now) override;
  Sleep prepare_to_sleep() override;
  int descriptor() const override { return network_.mailboxes[self_].doorbell.descriptor(); }

 private:
  using Bytes = std::vector<std::byte>;

  // What holds a caller's buffer.
  struct Transfer {
    Route route;
    Outgoing* outgoing = nullptr;
    Get* get = nullptr;
    bool is_stoppable = false;
  };

  Key begin(const Transfer& transfer);
  // Does nothing if it has ended already.
  void end(Key key);
  void end_all(const std::function<bool(const Transfer&)>& is_chosen);
  // Calls `depart` once the network would carry that message.
  void schedule(PeerId peer, const Header& header, std::size_t bytes, std::function<void()> depart);
  // Runs `work(their_transport, our_id_there)` when the peer polls.
  void visit(PeerId peer, const std::function<void(MemoryTransport&, PeerId)>& work);
  void deliver(PeerId peer, const Header& header, const Bytes& payload);

  MemoryNetwork& network_;
  Engine& engine_;
  Listener& listener_;
  Host self_;
  std::map<PeerId, Host> hosts_;
  std::map<Key, Transfer> transfers_;
  std::map<Key, std::pair<PeerId, Key>> exposures_;  // The peers', with their own keys.
  std::vector<Key> declined_;
  Key key_count_ = 0;
  std::size_t most_transfers_ = 0;
};

}  // namespace troupe::testing
