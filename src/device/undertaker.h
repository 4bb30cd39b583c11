#pragma once

#include <chrono>
#include <future>
#include <vector>

#include "device/nccl.h"

namespace troupe::device {

// Ends NCCL communicators. That may wait for the GPU, for peers, or for ever, so it is done on
// other threads.
class Undertaker {
 public:
  static constexpr std::chrono::seconds patience{5};

  // Returns at once.
  void destroy(Nccl& nccl, Nccl::Handle communicator);
  bool is_idle();

  // Until an abort returns, a kernel may still write to the program's buffers. So if it has not
  // within our patience, this ends the process.
  static void abort(Nccl& nccl, Nccl::Handle communicator);

 private:
  std::vector<std::future<void>> endings_;
};

}  // namespace troupe::device
