#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

namespace troupe {

// The boundaries that data crosses between two ranks, costliest first.
enum class Level : std::uint8_t { node, package, numa_node, cache };
inline constexpr std::array levels_within_node{Level::package, Level::numa_node, Level::cache};

constexpr std::string_view plural_name_of(Level level) {
  constexpr std::array names{"nodes", "packages", "NUMA nodes", "shared caches"};
  return names.at(static_cast<std::size_t>(level));
}

// Where a process runs. Only equality matters. Within a node, `everywhere` stands for a process
// that is not confined to one package, last-level cache or NUMA node.
struct Place {
  static constexpr std::int32_t everywhere = -1;

  std::uint64_t node = 0;
  std::int32_t package = everywhere;
  std::int32_t cache = everywhere;
  std::int32_t numa_node = everywhere;

  auto fields() { return std::tie(node, package, cache, numa_node); }
  std::uint64_t at(Level level) const {
    if (level == Level::node) return node;
    if (level == Level::numa_node) return static_cast<std::uint64_t>(numa_node);
    return static_cast<std::uint64_t>(level == Level::package ? package : cache);
  }
};

}  // namespace troupe
