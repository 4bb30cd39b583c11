// A world as the engine sees it: some peers, numbered by rank, and a policy for when one is lost.
// Every communicator is in one world, and fails with it. A world owns no connection or descriptor.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/failure.h"
#include "engine/context.h"
#include "engine/wait_policy.h"
#include "transport/transport.h"

namespace troupe {

class Engine;
class World;

// A peer in one world. Order and credit are kept for each member, and not for each peer, so that
// whatever a world leaves in flight when it fails or closes concerns no other.
struct Member : Route {
  // Its part in flow control; see flow_control.h.
  struct Budget {
    std::size_t credit = 0;  // Ours to spend on it.
    std::size_t owed = 0;    // Its own, not yet returned.
  };

  // Throws if the world has been closed.
  const Card& card() const;
  // Such as "rank 3 of the world". A bridge world's ranks mean nothing to the user, so in one it is
  // such as "process 12 on a".
  std::string title() const;

  World* world = nullptr;
  int rank = 0;

  // Messaging's. These and `transport` are set on first use.
  shm::Link* link = nullptr;
  std::size_t eager_limit = 0;
  std::uint32_t messages_sent = 0;
  std::uint32_t messages_matched = 0;
  std::uint32_t controls_sent = 0;  // Of the kinds that can end a wait.
  std::uint32_t controls_heard = 0;
  std::array<Budget, 2> budgets;  // For the program's messages, and for collectives.
  bool is_cut_off = false;        // Nothing more goes to it, or comes from it.

  const Failure* loss = nullptr;  // Why it has died or left, if it has.
};

class World : public std::enable_shared_from_this<World> {
 public:
  // It forms from when this process's card goes out, and opens when the others' are known.
  enum class State : std::uint8_t { forming, open, closed };

  struct Options {
    std::function<std::uint64_t()> name = [] { return 0; };  // The same for all members.
    int rank = 0;
    int size = 1;
    std::function<std::uint64_t(int rank)> node_of = [](int /*rank*/) { return 0; };
    // The node that all members take a rank to be on, if that differs. Containers may divide it
    // into several, which only the members on that host can tell.
    std::function<std::uint64_t(int rank)> agreed_node_of;
    std::size_t unexpected_limit = 0;
    WaitPolicy wait_policy;
    bool is_tolerant = false;  // Members that are left go on with each other.
    bool is_strict = false;    // No send of the program's is done until it is matched.
    bool is_for_mpi = true;    // Not a library's own.
    bool is_partial = false;   // Members are added as they are needed, so some ranks have none.
    bool is_bridge = false;    // It joins two groups, and each member leaves when it has finished.
  };

  // Held by each of the program's communicators, windows and files. A bridge lasts while any is.
  class Use {
   public:
    explicit Use(World& world) : world_(world) { ++world.use_count; }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { --world_.use_count; }

   private:
    World& world_;
  };

  // Credit that a member has beyond its share.
  struct Loan {
    std::size_t amount = 0;
    bool may_be_unspent = false;  // It has been sent credit since the last recall.
    bool is_recalled = false;     // And the answer has not come.
  };
  // What the members may have this process hold, in one budget.
  struct CreditPool {
    std::size_t limit = 0;
    std::size_t share = 0;      // Which each member has unasked.
    std::size_t spare = 0;      // The rest of the limit, less the loans.
    std::map<int, Loan> loans;  // By rank.
  };

  struct Revocation {
    Failure failure;
    int teller = 0;       // The rank that we heard it from.
    std::set<int> aware;  // The ranks that have told us of it.
    std::set<int> told;
    std::uint64_t expiry = 0;  // Its place in a queue of Revocations', or zero if it has none.
  };

  // From a peer that has joined this world before we know it as a member.
  struct EarlyArrival {
    PeerId peer = 0;
    Header header;
    std::vector<std::byte> bytes;  // The payload, or if the header says so a rendezvous request.
  };

  World(Engine& engine, WorldNumber number) : engine(engine), number(number) {}

  // Null if there is none.
  Member* find(PeerId peer) const { return peer < by_peer_.size() ? by_peer_[peer] : nullptr; }
  Member* find_rank(int rank);
  // It must be one.
  Member& member(PeerId peer) const { return *by_peer_[peer]; }
  Member& self() const { return member(this_process); }
  std::map<int, Member>& members() { return members_; }  // By rank.
  Member& add_member(int rank, PeerId peer, WorldNumber their_number);

  std::uint64_t node_of(PeerId peer) const { return options.node_of(member(peer).rank); }
  std::uint64_t agreed_node_of(PeerId peer) const;
  void require_open() const;

  // Null while messages can go in that context.
  const Failure* failure_of(Context context) const {
    return has_failures ? look_up_failure(context) : nullptr;
  }
  // The key in `revoked` of what has failed that context, if anything has.
  std::optional<Context> revocation_of(Context context) const;

  Engine& engine;
  const WorldNumber number;
  State state = State::forming;
  Options options;
  std::size_t use_count = 0;

  // Messaging's:
  std::array<CreditPool, 2> pools;
  std::vector<EarlyArrival> early_arrivals;

  // Faults':
  bool has_failures = false;       // Of the world, of a member or of a communicator.
  std::optional<Failure> failure;  // Of the whole world.
  std::deque<Failure> losses;
  // By family, or by the context of a family's collectives if only those have failed.
  std::map<Context, Revocation> revoked;

 private:
  const Failure* look_up_failure(Context context) const;

  std::map<int, Member> members_;
  std::vector<Member*> by_peer_;
};

// Where that member is, as seen from this process.
Route::Distance distance_to(const Member& member);

}  // namespace troupe
