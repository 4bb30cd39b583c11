// The caches of this machine's first CPU, as the kernel gives them. The C library would add up all
// of a package's.
#pragma once

#include <cstddef>
#include <optional>

namespace troupe {

// Of the cache for data at that level.
std::optional<std::size_t> cache_bytes(int level);

// Whether a result of that size would be out of the caches by the time that all of it is written.
bool outgrows_the_cache(std::size_t bytes);

}  // namespace troupe
