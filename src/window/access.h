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

// The most that is combined before the accumulate lock is released, since others spin on it.
inline constexpr std::size_t most_bytes_per_lock = 16384;

inline constexpr std::size_t largest_swapped_bytes = 16;

// An Access whose buffers are contiguous in host memory. Unlike an Access it fits in registers.
struct ContiguousAccess {
  Action action;
  Kernel kernel;  // Only if it combines.
  std::span<std::byte> target;
  std::span<const std::byte> operand;
  std::byte* result;
};

void apply(const Access& access, const WindowLock& locks, const Communicator& members);

// An atomic access may have at most `most_bytes_per_lock`.
inline void apply(const ContiguousAccess& access, const WindowLock& locks,
                  const Communicator& members) {
  using enum Action::Effect;
  const auto& [action, kernel, target, operand, result] = access;
  if (!action.is_atomic) {
    return action.fetches ? copy_whole(result, target.data(), target.size())
                          : copy_whole(target.data(), operand.data(), operand.size());
  }
  const WindowLock::AccumulateLock held(locks, members);
  if (action.fetches) copy_bytes(result, target.data(), target.size());
  if (action.effect == combine) {
    kernel(target.data(), operand.data(), target.data(), operand.size());
  } else if (action.effect == replace) {
    copy_bytes(target.data(), operand.data(), operand.size());
  } else if (action.effect == swap_if_equal &&
             std::ranges::equal(target, operand.last(target.size()))) {
    copy_bytes(target.data(), operand.data(), target.size());
  }
}

}  // namespace troupe::window
