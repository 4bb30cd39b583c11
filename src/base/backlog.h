#pragma once

#include <limits>

namespace troupe {

// For `listen`. The kernel lowers it to net.core.somaxconn. SOMAXCONN is only 128 in old headers.
inline constexpr int longest_backlog = std::numeric_limits<int>::max();

}  // namespace troupe
