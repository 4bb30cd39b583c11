#include "engine/group.h"

#include <algorithm>
#include <unordered_map>

namespace troupe {
namespace {

using Domains = std::vector<std::vector<int>>;

Domains domains_at(Level level, const Group& group, const World& world) {
  Domains domains;
  std::unordered_map<std::uint64_t, std::size_t> numbers;
  for (int rank = 0; rank < group.size(); ++rank) {
    // Finer levels are asked only within one node, so no card need come from another.
    const PeerId peer = group.peer(rank);
    const std::uint64_t name = level == Level::node ? world.agreed_node_of(peer)
                                                    : world.member(peer).card().place.at(level);
    const auto [entry, is_new] = numbers.try_emplace(name, domains.size());
    if (is_new) domains.emplace_back();
    domains[entry->second].push_back(rank);
  }
  return domains;
}

Hierarchy divide(const Group& group, Level level, const Domains& domains) {
  std::vector<PeerId> neighbours;
  std::vector<PeerId> leaders;
  std::vector<int> ranks_by_domain;
  std::vector<std::size_t> starts{0};
  std::vector<Hierarchy::Position> positions(group.peers().size());
  for (const std::vector<int>& domain : domains) {
    const bool is_own = std::ranges::binary_search(domain, group.own_rank());
    for (int position = 0; const int rank : domain) {
      positions[static_cast<std::size_t>(rank)] = {static_cast<int>(leaders.size()), position++};
      ranks_by_domain.push_back(rank);
      if (is_own) neighbours.push_back(group.peer(rank));
    }
    leaders.push_back(group.peer(domain.front()));
    starts.push_back(ranks_by_domain.size());
  }
  const auto [smallest, largest] =
      std::ranges::minmax_element(domains, {}, &std::vector<int>::size);
  const auto own_lane = static_cast<std::size_t>(
      positions[static_cast<std::size_t>(group.own_rank())].rank_in_domain);
  std::vector<PeerId> lane;
  if (own_lane < smallest->size()) {
    for (const std::vector<int>& domain : domains) lane.push_back(group.peer(domain[own_lane]));
  }
  const bool is_in_rank_order = std::ranges::is_sorted(ranks_by_domain);
  return {level,
          Group(std::move(neighbours)),
          Group(std::move(leaders)),
          Group(std::move(lane)),
          static_cast<int>(smallest->size()),
          static_cast<int>(largest->size()),
          std::move(ranks_by_domain),
          std::move(starts),
          is_in_rank_order,
          std::move(positions)};
}

}  // namespace

Group::Group(std::vector<PeerId> peers)
    : peers_(std::move(peers)), own_rank_(rank_of_peer(this_process)) {}

int Group::rank_of_peer(PeerId peer) const {
  const auto found = std::ranges::find(peers_, peer);
  return found == peers_.end() ? no_rank : static_cast<int>(found - peers_.begin());
}

void Group::find_locality(const World& world) const {
  Locality locality;
  for (const Level level : {Level::node, Level::package, Level::numa_node, Level::cache}) {
    const Domains domains = domains_at(level, *this, world);
    if (domains.size() == 1) continue;
    locality.spans_nodes = level == Level::node;
    if (domains.size() < peers_.size())
      locality.hierarchy = std::make_shared<Hierarchy>(divide(*this, level, domains));
    break;
  }
  if (!locality.spans_nodes) {
    const auto cache_of = [&](PeerId peer) { return world.member(peer).card().place.cache; };
    locality.cache_sharers =
        static_cast<int>(std::ranges::count(peers_, cache_of(this_process), cache_of));
  }
  locality_ = std::move(locality);
  locality_world_ = world.number;
}

}  // namespace troupe
