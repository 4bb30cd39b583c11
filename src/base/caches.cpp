#include "base/caches.h"

#include <fmt/core.h>

#include <fstream>

namespace troupe {

// At each level the cache for data is listed first.
std::optional<std::size_t> cache_bytes(int level) {
  for (int index = 0;; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int its_level = 0;
    if (!(std::ifstream(folder + "level") >> its_level)) return std::nullopt;
    std::size_t kib = 0;
    if (its_level == level && std::ifstream(folder + "size") >> kib && kib > 0) return kib * 1024;
  }
}

// Its source passes through the same cache.
bool outgrows_the_cache(std::size_t bytes) {
  static const std::optional<std::size_t> last_level = cache_bytes(3);
  return last_level && bytes >= *last_level / 2;
}

}  // namespace troupe
