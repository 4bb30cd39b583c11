// The sizes of this machine's caches, from hwloc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace troupe {

// Each is the size of one cache, and zero if the machine has none or does not tell.
struct CacheSizes {
  std::uint64_t core_bytes = 0;    // Level 2.
  std::uint64_t shared_bytes = 0;  // Level 3.
};

// Discovering the topology costs milliseconds, so code that has the sizes at hand offers them here.
// The first answer stands: the calls below discover the sizes only if none have been offered.
void offer_cache_sizes(CacheSizes sizes);

std::optional<std::size_t> core_cache_bytes();

// Whether the start of a result of that size is evicted before its end is written. Non-temporal
// stores are then quicker than ordinary ones.
bool outgrows_the_cache(std::size_t bytes);

}  // namespace troupe
