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
    int cache_sharers = 1;  // Of this member's last-level cache. Counted only within one node.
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
  [[gnu::always_inline]] const Locality& locality(const World& world) const {
    if (!locality_ || locality_world_ != world.number) [[unlikely]]
      find_locality(world);
    return *locality_;
  }

 private:
  void find_locality(const World& world) const;

  std::vector<PeerId> peers_;
  int own_rank_;
  mutable std::optional<Locality> locality_;
  mutable WorldNumber locality_world_ = 0;
};

// A group, split into *domains* at the slowest boundary that it crosses: nodes, packages, NUMA
// nodes or caches. Domains are numbered in the order of their lowest ranks, which are their
// *leaders*.
struct Hierarchy {
  Level level;
  Group own_domain;
  Group leaders;
  // A *lane* is the members that have one rank in their domains. There are as many lanes as the
  // smallest domain has members, so this may be empty.
  Group own_lane;
  int smallest_domain;
  int largest_domain;
  std::vector<int> ranks_by_domain;
  std::vector<std::size_t> domain_starts;  // In `ranks_by_domain`, and then its end.
  bool is_in_rank_order;                   // Each domain is a run of consecutive ranks.

  struct Position {
    int domain;
    int rank_in_domain;
  };
  std::vector<Position> positions;  // By rank.

  Position position_of(int rank) const { return positions[static_cast<std::size_t>(rank)]; }
  std::size_t start_of(int domain) const { return domain_starts[static_cast<std::size_t>(domain)]; }
  int size_of(int domain) const {
    return static_cast<int>(start_of(domain + 1) - start_of(domain));
  }
  int rank_at(Position position) const {
    return ranks_by_domain[start_of(position.domain) +
                           static_cast<std::size_t>(position.rank_in_domain)];
  }
};

}  // namespace troupe
