#include "engine/area_set.h"

#include <sys/mman.h>

#include <tuple>

#include "engine/area.h"
#include "engine/engine.h"

namespace troupe {

AreaSet::AreaSet(bool is_for_one_request) : is_for_one_request_(is_for_one_request) {}

AreaSet::~AreaSet() { close(); }

// Each open set may come to take memory, and one that is opening has a descriptor.
bool AreaSet::reserve(World& world) {
  constexpr std::size_t most_sets = 32;
  if (world.engine.areas.set_count() >= (is_for_one_request_ ? most_sets / 2 : most_sets))
    return false;
  world.engine.areas.add(*this);
  world_ = &world;
  return true;
}

void AreaSet::close() {
  if (world_ == nullptr) return;
  warn_of_unmatched_calls(true);
  std::exchange(world_, nullptr)->engine.areas.remove(*this);
}

void AreaSet::warn_of_unmatched_calls(bool is_leaving) const {
  for (const std::unique_ptr<Area>& area : areas_) {
    if (area && area->warn_of_unmatched_calls(is_leaving)) return;
  }
}

// Each index has room for all of the node's members. Pages that are never touched take no memory.
std::size_t AreaSet::bytes_for(const Group& node, const World& world) {
  const std::size_t levels = node.locality(world).hierarchy ? levels_within_node.size() : 0;
  return (1 + 2 * levels) * node.peers().size() * AreaLayout::bytes_per_member;
}

void AreaSet::open(CommunicatorRecord& record, const Group& node, shm::Mapping<std::byte> memory,
                   bool has_membarrier, bool is_crowded) {
  memory_ = std::move(memory);
  const Area::Traits traits{has_membarrier, is_crowded,
                            world_->member(node.peer(0)).card().core_cache_bytes};
  std::size_t first = 0;  // The teams at one index are disjoint, and this one's room starts here.
  const auto add = [&](const Group& group) {
    const std::size_t position = areas_.size() * node.peers().size() + first;
    std::unique_ptr<Area>& area = areas_.emplace_back();
    if (group.own_rank() == Group::no_rank || group.size() == 1) return;
    area = std::make_unique<Area>(record, group,
                                  memory_.get() + position * AreaLayout::bytes_per_member, traits);
  };
  add(node);
  for (const Group* group = &node;
       const Hierarchy* parts = group->locality(*world_).hierarchy.get();
       group = &parts->own_domain) {
    add(parts->leaders);
    first += parts->start_of(parts->position_of(group->own_rank()).domain);
    add(parts->own_domain);
  }
}

void AreaSet::release_memory() {
  if (!is_open()) return;
  std::ignore = mmap(memory_.get(), memory_.get_deleter().bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

}  // namespace troupe
