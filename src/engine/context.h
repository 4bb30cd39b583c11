#pragma once

#include <cstdint>

#include "base/hash.h"

namespace troupe {

// A number that keeps one communicator's messages apart from all others'. Every member computes it
// for itself, so making one takes no exchange, and they never run out.
//
// Its low bits are zero. They tell apart the *family* of contexts that the communicator uses, which
// fail together: the lowest is set on the traffic of collectives, and the others number a
// subcontext, such as that of the leaders in a hierarchical collective.
using Context = std::uint64_t;
inline constexpr Context within_family = (1 << 13) - 1;

constexpr Context derive_context(Context parent, std::uint64_t distinction) {
  return hash_together(parent, distinction) & ~within_family;
}
constexpr Context family_of(Context context) { return context & ~within_family; }
constexpr Context for_collectives(Context context) { return context | 1; }

// Subcontexts nest at most five deep, and each adds a digit in base five.
enum class Subcontext : std::uint8_t { domain = 1, leaders, across, payloads };
constexpr Context subcontext_of(Context context, Subcontext subcontext) {
  const Context digits = (context & within_family) / 2 * 5 + static_cast<Context>(subcontext);
  return family_of(context) | digits * 2 | (context & 1);
}

// For runtime/pairing.h. No subcontext has so high a number.
constexpr Context for_pairing(Context context) { return context | (within_family - 1); }

// Traffic that the library keeps apart from both the program's messages and collectives.
enum class InternalUse : std::uint8_t {
  group,
  bridge,
  partitions,
  streams,
  membership,
  arrays,
  agreement,
  trace
};
constexpr Context internal_context(Context context, InternalUse use) {
  return derive_context(for_collectives(context), static_cast<std::uint64_t>(use));
}

constexpr bool is_for_collectives(Context context) { return (context & 1) != 0; }

}  // namespace troupe
