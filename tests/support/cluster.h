// Many engines in one process, joined by a transport that delays and reorders by a seed.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "collectives/team.h"
#include "engine/communicator.h"

namespace troupe::testing {

struct ClusterOptions {
  unsigned seed = 1;
  std::function<Place(int rank)> place_of = [](int /*rank*/) { return Place{}; };
  std::size_t unexpected_limit = 1 << 20;
  bool is_tolerant = false;
};

// What a collective asks of the network. Nothing within a node counts.
struct Traffic {
  std::size_t rounds = 0;  // The longest chain of messages, each of which waits for the last.
  // The most that go into, or out of, any one node.
  std::size_t messages = 0;
  std::size_t bytes = 0;
};

class Cluster {
 public:
  explicit Cluster(int size, const ClusterOptions& options = {});
  ~Cluster();

  int size() const { return static_cast<int>(worlds_.size()); }
  Communicator& world(int rank) { return worlds_.at(static_cast<std::size_t>(rank)); }

  // Advances randomly chosen engines until the condition holds. Throws if it never will.
  void run_until(const std::function<bool()>& is_met);
  // Until nothing is in flight.
  void settle();
  // Starts a collective on every rank, at random moments, and finishes it. Throws the first error.
  void run(const std::function<Task(const collectives::Team&)>& start);
  // Runs a collective in lockstep, to count. No large payload is moved, so results mean nothing.
  Traffic measure(const std::function<Task(const collectives::Team&)>& start);
  // For blocking calls: gives each rank a thread.
  void run_threads(const std::function<void(Communicator&)>& work);

  // It stops, some of what it has sent is lost, and each of the others hears of that in its own
  // time.
  void kill(int rank);
  bool is_alive(int rank) const;
  // While this is on, messages stay in flight, and notices overtake them.
  void hold_messages(bool holds);
  // From now on, the transports of `rank` throw.
  void break_transport(int rank);
  std::size_t messages_between_nodes() const;

 private:
  struct Network;
  class MemoryTransport;
  class MemoryDirectory;

  std::unique_ptr<Network> network_;
  std::vector<std::unique_ptr<MemoryDirectory>> directories_;
  std::vector<std::unique_ptr<Engine>> engines_;
  std::vector<Communicator> worlds_;
};

// Bytes that show whose they are, and where they belong.
std::vector<std::byte> pattern(int owner, std::size_t size);

}  // namespace troupe::testing
