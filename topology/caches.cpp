#include "topology/caches.h"

#include "base/error.h"
#include "topology/topology.h"

namespace troupe {
namespace {

CacheSizes discover_cache_sizes() {
  try {
    return Topology::discover().cache_sizes();
  } catch (const Error&) {
    return {};  // The sizes only tune copies, and are no reason to fail one.
  }
}

const CacheSizes& known_cache_sizes(const CacheSizes* offered = nullptr) {
  static const CacheSizes sizes = offered != nullptr ? *offered : discover_cache_sizes();
  return sizes;
}

}  // namespace

void offer_cache_sizes(CacheSizes sizes) { known_cache_sizes(&sizes); }

std::optional<std::size_t> core_cache_bytes() {
  const std::size_t bytes = known_cache_sizes().core_bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

bool outgrows_the_cache(std::size_t bytes) {
  // This fits in any level 3 cache, so small messages never pay for discovering its size.
  constexpr std::size_t always_fits = 512 << 10;
  if (bytes <= always_fits) return false;
  const std::size_t shared = known_cache_sizes().shared_bytes;
  return shared > 0 && bytes >= shared / 2;  // The source takes up the other half.
}

}  // namespace troupe
