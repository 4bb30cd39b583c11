#pragma once

#include <memory>
#include <string>
#include <vector>

#include "transport/ucx/devices.h"
#include "transport/ucx/library.h"

namespace troupe::ucx {

// UCX, loaded and started.
class Worker {
 public:
  // The user's UCX_NET_DEVICES overrides `devices`.
  explicit Worker(const Devices& devices);

  const Library& library() const { return library_; }
  ucp_worker_h get() const { return worker_.get(); }

  std::string address() const;
  int descriptor() const;

  // The transports and devices that UCX may choose from, such as "tcp/eth0".
  std::vector<std::string> resources() const;
  // The IP interfaces among them.
  std::vector<Interface> interfaces() const;
  // The resources that it has chosen for one peer.
  std::vector<std::string> resources_of(ucp_ep_h endpoint) const;
  // Where peers will look for this worker, such as "eth0 10.0.0.1, mlx5_0:1".
  std::string describe_addresses() const;
  // Empty unless this host has an active verbs port that is not being used.
  const std::string& why_not_verbs() const { return why_not_verbs_; }

  bool uses_verbs() const { return uses_verbs_; }
  // The limits that may be why a transfer failed, in the form of base/limits.h.
  std::string limits_behind(ucs_status_t status) const;

 private:
  void start(const Devices& devices);
  std::string guess_why_not_verbs() const;

  Library library_;
  std::unique_ptr<ucp_context, decltype(Library::ucp_cleanup)> context_;
  std::unique_ptr<ucp_worker, decltype(Library::ucp_worker_destroy)> worker_;
  std::string why_not_verbs_;
  bool uses_verbs_ = false;
};

}  // namespace troupe::ucx
