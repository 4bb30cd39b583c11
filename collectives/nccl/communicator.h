#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "collectives/team.h"
#include "device/devices.h"

namespace troupe::collectives {

class NcclBackend;

// Some ranks, each with one GPU, joined by NCCL. A failure on one rank aborts it on all.
class NcclCommunicator {
 public:
  // One instruction of a launch.
  struct Order {
    NcclCommunicator* nccl_comm;
    device::Instruction instruction;
    device::Stream stream;
  };

  // It has the members of `parent`, and fails if that does.
  NcclCommunicator(NcclBackend& backend, device::Gpu& gpu, const Communicator& parent,
                   std::uint64_t device_set);
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator();

  Pool& pool() const { return members_.engine().pool(); }
  device::Gpu& gpu() const { return gpu_; }
  int rank() const { return members_.rank(); }
  World& world() const { return members_.world(); }
  bool has_failed() const { return failure_ != nullptr; }

  Task join(Team team);
  // Done once the orders are on their streams, as one group. All are for the GPU of `first`.
  static Task launch(const NcclCommunicator& first, std::span<const Order> orders);
  // Done once everything on Troupe's own NCCL stream has run.
  Task finish();

  // Throws if NCCL has failed on any member, or a member has died. Call it while waiting for a
  // kernel, and once more after it has ended, because a kernel that fails also ends.
  void check(bool has_ended);
  // Releases every stream that waits for it. Any later use throws.
  void start_aborting(const std::exception_ptr& failure);
  // Destroys the NCCL handle. It must be idle.
  void retire() noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  bool is_ready();
  void check_members();
  // Tells the other members, who might otherwise wait for ever, and aborts.
  void abort_everywhere(const std::exception_ptr& failure);

  NcclBackend& backend_;
  device::Nccl& nccl_;
  device::Gpu& gpu_;
  Communicator members_;
  Context parent_;
  device::Nccl::Handle handle_ = nullptr;
  std::exception_ptr failure_;
  Clock::time_point next_liveness_check_;
};

// The NCCL communicators that were made for one MPI communicator.
struct NcclCommunicators {
  // By RouteVote::device_set. Null where ranks have turned out to share a GPU.
  std::map<std::uint64_t, std::shared_ptr<NcclCommunicator>> by_device_set;
  // Those that calls on streams use with no vote, by this rank's GPU.
  std::map<const device::Gpu*, std::shared_ptr<NcclCommunicator>> for_streams;
  // The same for sends and receives, with the other end too. Null if they are staged.
  std::map<std::pair<const device::Gpu*, PeerId>, std::shared_ptr<NcclCommunicator>>
      for_stream_pairs;
};

}  // namespace troupe::collectives
