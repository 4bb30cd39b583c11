#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transport/ucx/configuration.h"
#include "transport/ucx/devices.h"
#include "transport/ucx/library.h"
#include "transport/ucx/pinning.h"
#include "transport/ucx/tcp_hooks.h"

namespace troupe::ucx {

// How to reach a worker. It travels in the process's card.
struct WorkerAddress {
  std::string packed;  // UCX's own.
  Contact contact;
  bool uses_verbs = false;

  auto fields() { return std::tie(packed, contact, uses_verbs); }
};

struct WorkerOptions {
  Devices devices;  // A configured UCX_NET_DEVICES overrides them.
  // Connections outlast any outage that is shorter. Zero for no limit.
  std::chrono::seconds silence_limit{};
  // The number of processes in the job. Over verbs a large job gets transports whose cost does not
  // grow with the peers (DC or UD, in place of RC). Both ends of a connection must choose alike, so
  // all processes give the same number.
  int job_size = 1;
};

// A UCP context and its one worker.
class Worker {
 public:
  explicit Worker(const WorkerOptions& options);

  const Library& library() const { return library_; }
  ucp_worker_h get() const { return worker_.get(); }
  TcpLayer& tcp() { return tcp_; }
  // Only if it uses verbs.
  Pinner& pinner() { return *pinner_; }

  WorkerAddress address() const;
  int descriptor() const;

  // The transports and devices that UCX may choose from, such as "tcp/eth0".
  std::vector<std::string> resources() const;
  // Where it listens for TCP.
  const std::vector<Interface>& interfaces() const { return tcp_.contact().interfaces; }
  // The resources that carry the data to one peer.
  std::vector<std::string> resources_of(ucp_ep_h endpoint, const Contact& peer) const;
  // Where peers will look for this worker, such as "eth0 10.0.0.1, mlx5_0:1".
  std::string describe_addresses() const;
  // Empty unless this host has an active verbs port that is not being used.
  const std::string& why_not_verbs() const { return why_not_verbs_; }

  bool uses_verbs() const { return pinner_.has_value(); }
  // The limits that may be why a transfer failed, in the form of base/limits.h.
  std::string limits_behind(ucs_status_t status) const;

 private:
  void start(const Devices& devices);
  Configuration configure(const Devices& devices) const;
  std::vector<Interface> choose_interfaces(const Devices& devices, bool are_configured,
                                           const std::vector<Interface>& running) const;
  std::string packed_address() const;
  std::string guess_why_not_verbs() const;

  const Library& library_;
  std::chrono::seconds silence_limit_;
  int job_size_;
  TcpLayer tcp_;
  TcpHooks hooks_;
  std::unique_ptr<ucp_context, decltype(Library::ucp_cleanup)> context_;
  std::optional<Pinner> pinner_;
  std::unique_ptr<ucp_worker, decltype(Library::ucp_worker_destroy)> worker_;
  std::string why_not_verbs_;
};

}  // namespace troupe::ucx
