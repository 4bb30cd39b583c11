#include "transport/shm/waking.h"

#include <linux/membarrier.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace troupe::shm {

bool register_for_membarrier() {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0) == 0;
}

void fence_before_sleeping(bool has_membarrier) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (has_membarrier) {
    check_system_call(syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0),
                      "call membarrier");
  }
}

void Waker::wake() const {
  // It can fail only if the peer is gone, or has bytes enough waiting.
  send(connection_.get(), "", 1, MSG_NOSIGNAL);
}

}  // namespace troupe::shm
