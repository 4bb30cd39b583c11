#pragma once

#include <chrono>
#include <future>
#include <vector>

#include "device/nccl.h"

namespace troupe::device {

// Ends NCCL communicators. That may wait for the GPU, for peers, or for ever, so it is done on
// other threads.
class CommunicatorReaper {
 public:
  static constexpr std::chrono::seconds timeout{5};

  // Returns at once.
  void destroy(Nccl& nccl, Nccl::Handle communicator);
  bool is_idle();

  // Each waits for all of its GPU's kernels, so those that are stuck must be aborted together.
  void start_aborting(Nccl& nccl, Nccl::Handle communicator);
  // Until the aborts have returned, a kernel may still write to the program's buffers. So if they
  // have not within the time-out, this ends the process.
  void finish_aborting(const std::exception_ptr& cause);

  bool may_exit = true;  // If an abort hangs. An actor is never ended.

 private:
  void forget_ended();

  std::vector<std::future<void>> endings_;
  std::vector<std::future<void>> aborts_;
};

}  // namespace troupe::device
