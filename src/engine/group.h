#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/world.h"
#include "topology/place.h"

namespace troupe {

struct Hierarchy;

// An ordered set of peers, of any worlds. Immutable.
class Group {
 public:
  static constexpr int no_rank = -1;

  // Where the members run, relative to each other.
  struct Locality {
    bool spans_nodes = false;
    // Null unless there are several domains, and at least one has several members.
    std::shared_ptr<const Hierarchy> hierarchy;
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
  const Locality& locality(const World& world) const {
    if (!locality_ || locality_world_ != world.number) locality_ = find_locality(world);
    locality_world_ = world.number;
    return *locality_;
  }

 private:
  Locality find_locality(const World& world) const;

  std::vector<PeerId> peers_;
  int own_rank_;
  mutable std::optional<Locality> locality_;
  mutable WorldNumber locality_world_ = 0;
};

// A group, split into *domains* at the slowest boundary that it crosses: nodes, packages or caches.
// Domains are numbered in the order of their lowest ranks, which are their *leaders*.
struct Hierarchy {
  Level level;
  Group own_domain;
  Group leaders;
  std::vector<int> ranks_by_domain;
  std::vector<std::size_t> domain_starts;  // In `ranks_by_domain`, and then its end.
  bool is_in_rank_order;                   // Each domain is a run of consecutive ranks.

  struct Position {
    int domain;
    int rank_in_domain;
  };
  std::vector<Position> positions;  // By rank.
};

}  // namespace troupe
