// Sends the calls by which UCX's TCP transport finds addresses, listens, connects and accepts to a
// TcpLayer. They are calls from libuct to libucs, and have had the same signatures from UCX 1.13 to
// 1.22. Those of any other worker in the process, such as another library's, go on unchanged.
#pragma once

#include <functional>

#include "transport/ucx/library.h"
#include "transport/ucx/tcp_layer.h"

namespace troupe::ucx {

class TcpHooks {
 public:
  // The layer must outlive this, and this the worker.
  TcpHooks(const Library& library, TcpLayer& layer);
  TcpHooks(const TcpHooks&) = delete;
  TcpHooks& operator=(const TcpHooks&) = delete;
  ~TcpHooks();

  // The worker that `start` makes, on this thread, is the layer's. UCX finds these interfaces.
  void during(const std::vector<Interface>& interfaces, const std::function<void()>& start);

 private:
  TcpLayer& layer_;
};

}  // namespace troupe::ucx
