#pragma once

#include <cstdint>

#include "base/hash.h"

namespace troupe {

// A number that keeps one communicator's messages apart from all others'. Every member computes it
// for itself, so making one takes no exchange, and they never run out. Its lowest bit is set on the
// traffic of collectives.
using Context = std::uint64_t;

constexpr Context derive_context(Context parent, std::uint64_t distinction) {
  return hash_together(parent, distinction) & ~Context{1};
}

constexpr Context for_collectives(Context context) { return context | 1; }
// Traffic that the library keeps apart from both the program's messages and plain collectives.
enum class Aside : std::uint8_t { domain, leaders, across, group, bridge, partitions, streams };
constexpr Context aside_from(Context context, Aside aside) {
  return derive_context(for_collectives(context), static_cast<std::uint64_t>(aside));
}

constexpr bool is_for_collectives(Context context) { return (context & 1) != 0; }

}  // namespace troupe
