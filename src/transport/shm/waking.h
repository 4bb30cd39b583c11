// No wake-up is lost if a sleeper sets its flag and then looks at the ring, the other end changes
// the ring and then looks at the flag, and neither's two steps are reordered. A fence at both ends
// would ensure that, at a cost to every message. Instead the sleeper, who has time, calls
// membarrier, which fences the other end for it.
#pragma once

#include <atomic>

#include "base/system.h"

namespace troupe::shm {

// Whether this process can use membarrier. Free with one thread, and milliseconds with more.
bool register_for_membarrier();

// Between setting one's flags and looking at the rings.
void fence_before_sleeping(bool has_membarrier);

// One end of the connection between the reader and the writer of a ring.
class Waker {
 public:
  Waker(Descriptor connection, bool both_have_membarrier)
      : connection_(std::move(connection)), needs_fence_(!both_have_membarrier) {}

  const Descriptor& connection() const { return connection_; }

  // Between changing the ring and looking at the other end's flag.
  void fence_if_needed() const {
    if (needs_fence_) std::atomic_thread_fence(std::memory_order_seq_cst);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  void wake() const;
  // After changing the ring.
  void wake_if(std::atomic<bool>& is_asleep) const {
    fence_if_needed();
    if (is_asleep.load(std::memory_order_relaxed) && is_asleep.exchange(false)) wake();
  }

 private:
  Descriptor connection_;
  bool needs_fence_;
};

}  // namespace troupe::shm
