// Many engines in one process, joined by a transport that delays and reorders by a seed.
// Their clock moves only when told to, or when a lone thread sleeps, so waiting takes no real time.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "collectives/team.h"
#include "support/worlds.h"

namespace troupe {
class Diagnosis;
}

namespace troupe::testing {

struct MemoryNetwork;

struct ClusterOptions {
  unsigned seed = 1;
  std::function<Place(int rank)> place_of = [](int /*rank*/) { return Place{}; };
  std::size_t unexpected_limit = 1 << 20;
  bool is_tolerant = false;
  WaitPolicy wait_policy;
};

// What a collective asks of the network. Nothing within a node counts.
struct Traffic {
  std::size_t rounds = 0;  // The longest chain of messages, each of which waits for the last.
  // The most that go into, or out of, any one node.
  std::size_t messages = 0;
  std::size_t bytes = 0;
  std::size_t bytes_of_a_rank = 0;  // The most that any one rank sends, or receives.
};

class Cluster {
 public:
  explicit Cluster(int size, const ClusterOptions& options = {});
  ~Cluster();

  int size() const { return static_cast<int>(worlds_.size()); }
  Communicator& world(int rank) { return worlds_.at(static_cast<std::size_t>(rank)); }
  Diagnosis& diagnosis(int rank);
  // Starts a process that is in no world, and that no other knows.
  Engine& add_process(const Place& place = {});
  Time now() const;

  // Advances randomly chosen engines until the condition holds. Throws if it never will.
  void run_until(const std::function<bool()>& is_met);
  // Until nothing is in flight.
  void settle();
  // Moves the clock on, a tick at a time, and lets the engines do all that they can after each.
  void pass(Duration time);
  // Starts a collective on every rank, at random moments, and finishes it. Throws the first error.
  void run(const std::function<Task(const collectives::Team&)>& start);
  // Gives the world's communicator a record, and its blocking calls their areas.
  void open_areas();
  // The next blocking call of that rank.
  collectives::Team next_call(int rank, collectives::FirstError& first_error);
  // Runs a collective in lockstep, to count. From then on no large payload is moved, so results
  // mean nothing.
  Traffic measure(const std::function<Task(const collectives::Team&)>& start);
  // For blocking calls: gives each rank a thread.
  void run_threads(const std::function<void(Communicator&)>& work);

  // It stops, some of what it has sent is lost, and each of the others hears of that in its own
  // time.
  void kill(int rank);
  bool is_alive(int rank) const;
  // While this is on, messages stay in flight, and control messages overtake them.
  void hold_messages(bool holds);
  // While this is on, the rank does nothing, and nothing can leave for it.
  void stall(int rank, bool is_stalled = true);
  // From now on, the transports of `rank` throw.
  void break_transport(int rank);
  std::size_t messages_between_nodes() const;
  // The most buffers that its transport has held at once.
  std::size_t most_transfers(int rank) const;

 private:
  class ManualClock;
  struct Process;

  bool advance(std::size_t host);

  std::unique_ptr<MemoryNetwork> network_;
  std::unique_ptr<ManualClock> clock_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::vector<Communicator> worlds_;
};

// Bytes that show whose they are, and where they belong.
std::vector<std::byte> pattern(int owner, std::size_t size);

}  // namespace troupe::testing
