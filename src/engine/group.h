#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "topology/place.h"
#include "transport/transport.h"

namespace troupe {

class Engine;
struct Division;

// An ordered set of processes. Immutable.
class Group {
 public:
  static constexpr int no_rank = -1;

  // How the members are spread over the machine.
  struct Spread {
    bool spans_nodes = false;
    // Null unless some boundary has members on both sides and several on one.
    std::shared_ptr<const Division> division;
  };

  Group(std::vector<PeerId> peers, PeerId self);

  int size() const { return static_cast<int>(peers_.size()); }
  int own_rank() const { return own_rank_; }
  PeerId peer(int rank) const { return peers_[static_cast<std::size_t>(rank)]; }
  const std::vector<PeerId>& peers() const { return peers_; }
  // These two search.
  int rank_of_peer(PeerId peer) const;
  bool contains(PeerId peer) const { return rank_of_peer(peer) != no_rank; }

  // Worked out on first need, because it looks at every member. Only for a member.
  const Spread& spread(const Engine& engine) const {
    if (!spread_) spread_ = find_spread(engine);
    return *spread_;
  }

 private:
  Spread find_spread(const Engine& engine) const;

  std::vector<PeerId> peers_;
  int own_rank_;
  mutable std::optional<Spread> spread_;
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
