#pragma once

#include <memory>
#include <string>
#include <vector>

#include "transport/ucx/library.h"

namespace troupe::ucx {

// UCX, loaded and started.
class Worker {
 public:
  // If every peer is on this host and the user has chosen no devices, nothing but the loopback
  // interface is opened.
  explicit Worker(bool peers_are_on_this_host);

  const Library& library() const { return library_; }
  ucp_worker_h get() const { return worker_.get(); }

  std::string address() const;
  int descriptor() const;
  // The transports and devices that UCX may choose from, such as "tcp/eth0".
  std::vector<std::string> devices() const;

 private:
  Library library_;
  std::unique_ptr<ucp_context, decltype(Library::ucp_cleanup)> context_;
  std::unique_ptr<ucp_worker, decltype(Library::ucp_worker_destroy)> worker_;
};

}  // namespace troupe::ucx
