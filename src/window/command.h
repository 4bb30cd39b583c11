// What an origin asks of a target whose memory it cannot map.
//
// An access is followed by its target's stretches and then its operand: in the same message if all
// of that fits, and otherwise as *enclosures*. One that fetches has the result for its reply, or an
// empty message if it was refused.
#pragma once

#include "data/datatype.h"
#include "data/stretches.h"
#include "window/access.h"

namespace troupe::window {

struct Command {
  enum class Kind : std::uint8_t { access, lock, unlock, confirm };
  static constexpr std::size_t most_bytes = Engine::small_bytes;

  Kind kind = Kind::access;
  LockKind lock = LockKind::shared;
  Action action;
  std::size_t stretch_bytes = 0;
  std::size_t operand_bytes = 0;

  bool has_enclosures() const { return sizeof *this + stretch_bytes + operand_bytes > most_bytes; }
};

// The reply to `unlock` and `confirm`, which shows that all earlier commands have been carried out.
struct Confirmation {
  Bounds stray;  // Of the first access since the last confirmation that was refused. Else empty.
};

}  // namespace troupe::window
