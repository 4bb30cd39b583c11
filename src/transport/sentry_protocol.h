// What is said to a sentry. A frame is a string as base/archive.h writes it. The first on a
// connection is a Hello, and every other a Failure, except the answer to an asker, and an empty one
// that turns a silent caller away.
#pragma once

#include <fmt/core.h>

#include "base/failure.h"
#include "bootstrap/card.h"

namespace troupe::sentry {

inline constexpr std::size_t most_frame_bytes = 2 * Failure::most_text_bytes;
inline constexpr int asker = -2;
inline constexpr int teller = -3;

struct Hello {
  std::uint64_t secret;
  std::int64_t rank;  // Or one of the two above.
};

inline std::string local_name(const Card& card) {
  return fmt::format("troupe-sentry-{:016x}", card.identity);
}

}  // namespace troupe::sentry
