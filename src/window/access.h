// One RMA operation (a put, get, accumulate or atomic), and how to apply it to window memory that
// this process maps.
#pragma once

#include <memory>

#include "data/bulk_copy.h"
#include "data/reduction.h"
#include "window/window_lock.h"

namespace troupe::window {

// What an operation does to its target. It holds no pointers, since it is sent to other processes.
struct Action {
  enum class Effect : std::uint8_t {
    none,
    replace,
    combine,
    swap_if_equal,  // The operand is the new value, and then the one to compare with.
  };

  Effect effect = Effect::none;
  bool fetches = false;  // The target's earlier contents go to the result.
  bool is_atomic = false;
  ReduceOp operation{};
  Element element = Element::byte;
};

struct Access {
  Action action;
  Buffer target;
  Buffer operand;  // If it is shorter than the target, the rest of that stays as it is.
  Buffer result;   // As long as the target, if it fetches.
};

void apply_atomically(const Access& access, const WindowLock& locks, const Communicator& members);

inline void apply(const Access& access, const WindowLock& locks, const Communicator& members) {
  if (access.action.is_atomic) return apply_atomically(access, locks, members);
  const Buffer& from = access.action.fetches ? access.target : access.operand;
  const Buffer& to = access.action.fetches ? access.result : access.target;
  from.is_host_contiguous() && to.is_host_contiguous()
      ? copy_whole(to.data(), from.data(), from.size())
      : copy(from, to);
}

}  // namespace troupe::window
