// Making communicators from communicators. Each is a collective call on the parent.
#pragma once

#include <optional>

#include "engine/communicator.h"

namespace troupe {

// Takes no exchange.
Communicator duplicate(Communicator& parent);

// Members with equal colours get a communicator together, ordered by key and then by rank. A member
// with no colour gets none.
std::optional<Communicator> split(Communicator& parent, std::optional<std::uint64_t> color,
                                  int key);

}  // namespace troupe
