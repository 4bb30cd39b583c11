// Joining a world with no launcher. Whoever controls the members collects a card from each, and
// hands the list to all.
#pragma once

#include <map>
#include <span>

#include "collectives/team.h"
#include "runtime/process.h"

namespace troupe {

// This process's part in one such world. Use and destroy it with the engine's lock held.
class Membership {
 public:
  enum class Purpose : std::uint8_t {
    program,  // It may serve as MPI_COMM_WORLD; see `offer_to_mpi`.
    library,  // A library's own, which never does.
    bridge,   // For an intercommunicator whose groups are from different worlds.
  };

  // For the program, it throws if MPI has been initialised too early. With a `predecessor`, the
  // world is to replace that one's, in `take_over`.
  explicit Membership(Process& process, Purpose purpose = Purpose::program,
                      const Membership* predecessor = nullptr);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  // A world that it has joined stays open.
  ~Membership();

  // Printable, so that anything can carry it.
  const std::string& card() const { return card_; }

  // A member's rank is the position of its card. Returns false if the members are on several nodes
  // and have yet to open the network; they then all have new cards to exchange. It waits for
  // nobody.
  bool join(std::span<const std::string> cards);
  // In place of that, any number of times, for a *partial* world: one of `size` ranks, whose
  // members exchange cards only as they need each other. Adds those with these cards, by rank, and
  // returns a communicator of them; or nothing, as `join` returns false. Each `token` gives
  // another.
  std::optional<Communicator> connect(int size, const std::map<int, std::string>& cards,
                                      std::uint64_t token);
  // Whether `connect` could take that card for that rank, as the rank is not lost or another's.
  bool can_connect(int rank, const std::string& card) const;

  void make_connections() { process_.network().make_connections(*world_); }
  // Until every member has joined. At the deadline the world fails, naming one that has not.
  void await_others(Time deadline);
  // Waits for the others to leave too, and at the deadline leaves without them. A world that is in
  // use as a member's MPI_COMM_WORLD stays open if it is in good order.
  void leave(Time deadline);
  // Leaves at once, whatever uses the world. Calls on it then fail with `reason`.
  void abandon(const std::string& reason);
  // Abandons the predecessor's world for this one. Call it once every member has joined: each then
  // uses the connections between the survivors, and so none closes them.
  void take_over(Membership& predecessor, const std::string& reason);

  World& world() const { return *world_; }
  // Only once it has joined.
  const Communicator& everyone() const { return everyone_.value(); }
  bool is_private() const { return purpose_ != Purpose::program; }

 private:
  using Cards = std::map<int, Card>;

  void write_card();
  Cards read(const std::map<int, std::string>& texts) const;
  std::uint64_t node_of(int rank, const Card& card) const;
  bool can_reach(const Cards& cards);
  Communicator add_members(int size, const Cards& cards, Context context);
  void set_options(int size, const Cards& cards);
  void offer_to_mpi();
  Communicator failed_copy_of_everyone(const Failure& why);

  Process& process_;
  Purpose purpose_;
  std::shared_ptr<World> world_;
  std::shared_ptr<World> replaced_;  // The predecessor's, until `take_over`.
  std::uint64_t secret_ = random_number();
  std::string card_;
  CommWorldState comm_world_on_card_ = CommWorldState::none;
  bool can_be_comm_world_ = true;  // As the cards of all members have it.
  bool has_asked_for_new_cards_ = false;
  bool has_left_ = false;
  std::shared_ptr<std::map<int, std::uint64_t>> nodes_;  // By rank. The world shares it.
  std::optional<Communicator> everyone_;
  // For the barriers of joining and leaving: one for each set of ranks that has joined or
  // connected.
  std::map<std::vector<PeerId>, Communicator> for_barriers_;
};

// Throws if it is not what Membership::card gives.
Card card_from_text(std::string_view text);

// `seconds` from now, or never if that is too far. Throws if it is negative.
Time deadline_after(double seconds);

}  // namespace troupe
