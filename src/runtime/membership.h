// Joining a world with no launcher. Whoever controls the members collects a card from each, and
// hands the list to all.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/process.h"

namespace troupe {

// This process's part in one such world. Use it with the engine's lock held.
class Membership {
 public:
  using Clock = Engine::Clock;

  // A private world is a library's own, and never serves as MPI_COMM_WORLD. For any other, it
  // throws if MPI has been initialised too early.
  explicit Membership(Process& process, bool is_private = false);

  // Printable, so that anything can carry it.
  const std::string& card() const { return card_; }
  // A member's rank is the position of its card. Returns false if the members are on several nodes
  // and have yet to load UCX; they then all have new cards to exchange. It waits for nobody.
  bool join(std::span<const std::string> cards);
  void make_connections() { world_->make_connections(); }
  // Until every member has joined. At the deadline the world fails, naming one that has not.
  void await_others(Clock::time_point deadline);
  // Waits for the others to leave too, and at the deadline leaves without them. A world that is in
  // use as a member's MPI_COMM_WORLD stays open if it is in good order.
  void leave(Clock::time_point deadline);

  // Only once it has joined.
  const Communicator& everyone() const { return everyone_.value(); }
  bool is_private() const { return is_private_; }
  bool has_joined() const { return everyone_.has_value(); }

 private:
  std::vector<Card> read(std::span<const std::string> cards) const;
  Task start_roll_call(collectives::FirstError& verdict, bool& anybody_stays);

  Process& process_;
  bool is_private_;
  std::shared_ptr<World> world_;
  std::string card_;
  std::optional<Communicator> everyone_;
  std::optional<Communicator> roll_;  // For our own calls.
};

// Throws if it is not what Membership::card gives.
Card card_from_text(std::string_view text);

// `seconds` from now, or never if that is too far. Throws if it is negative.
Engine::Clock::time_point deadline_after(double seconds);

}  // namespace troupe
