#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "topology/place.h"
#include "engine/world.h"

namespace troupe {

struct Division;

// An ordered set of peers, of any worlds. Immutable.
class Group {
 public:
  static constexpr int no_rank = -1;

  // How the members are spread over the machine.
  struct Spread {
    bool spans_nodes = false;
    // Null unless some boundary has members on both sides and several on one.
    std::shared_ptr<const Division> division;
  };

  explicit Group(std::vector<PeerId> peers);

  int size() const { return static_cast<int>(peers_.size()); }
  int own_rank() const { return own_rank_; }
  PeerId peer(int rank) const { return peers_[static_cast<std::size_t>(rank)]; }
  const std::vector<PeerId>& peers() const { return peers_; }
  // These two search.
  int rank_of_peer(PeerId peer) const;
  bool contains(PeerId peer) const { return rank_of_peer(peer) != no_rank; }

  // Worked out on first need, because it looks at every member. Only for a member.
  const Spread& spread(const World& world) const {
    if (!spread_ || spread_world_ != world.number) spread_ = find_spread(world);
    spread_world_ = world.number;
    return *spread_;
  }

 private:
  Spread find_spread(const World& world) const;

  std::vector<PeerId> peers_;
  int own_rank_;
  mutable std::optional<Spread> spread_;
  mutable WorldNumber spread_world_ = 0;
};

// A group, cut at the dearest boundary that divides it into *domains*: nodes, packages or caches.
// Domains are numbered in the order of their lowest ranks, which are their *leaders*.
struct Division {
  Level level;
  Group own_domain;
  Group leaders;
  std::vector<int> ranks_by_domain;
  std::vector<std::size_t> domain_starts;  // In `ranks_by_domain`, and then its end.
  bool is_in_rank_order;                   // Each domain is a run of consecutive ranks.

  struct Seat {
    int domain;
    int rank_in_domain;
  };
  std::vector<Seat> seats;  // By rank.
};

}  // namespace troupe
