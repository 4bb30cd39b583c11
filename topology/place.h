#pragma once

#include <cstdint>
#include <string_view>

namespace troupe {

// The boundaries that data crosses between two ranks, costliest first.
enum class Level : std::uint8_t { node, package, cache };

constexpr std::string_view plural_name_of(Level level) {
  if (level == Level::node) return "nodes";
  return level == Level::package ? "packages" : "shared caches";
}

// Where a process runs. Only equality matters. Within a node, `everywhere` stands for a process
// that is not confined to one package or last-level cache.
struct Place {
  static constexpr std::int32_t everywhere = -1;

  std::uint64_t node = 0;
  std::int32_t package = everywhere;
  std::int32_t cache = everywhere;

  std::uint64_t at(Level level) const {
    if (level == Level::node) return node;
    return static_cast<std::uint64_t>(level == Level::package ? package : cache);
  }
};

}  // namespace troupe
