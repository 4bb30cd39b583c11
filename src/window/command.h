// The wire format of RMA to a target whose memory the origin cannot map.
//
// An access is a Command, then the target's description, then the operand. They travel in
// one message if they fit, and otherwise the last two follow as separate payload messages. The
// reply to an access that fetches is the result, or an empty message if the target refused it.
#pragma once

#include "data/description.h"
#include "window/access.h"

namespace troupe::window {

struct Command {
  enum class Kind : std::uint8_t { access, lock, unlock, confirm };
  static constexpr std::size_t most_bytes = Messaging::small_bytes;

  Kind kind = Kind::access;
  LockKind lock = LockKind::shared;
  Action action;
  Placement target;
  std::size_t description_bytes = 0;
  std::size_t operand_bytes = 0;

  bool has_separate_payload() const {
    return sizeof *this + description_bytes + operand_bytes > most_bytes;
  }
};

// The reply to `unlock` and `confirm`, which shows that all earlier commands have been carried out.
struct Confirmation {
  // The first access since the last confirmation that was outside the attached memory. Empty if
  // there was none.
  Bounds unattached;
};

}  // namespace troupe::window
