#pragma once

#include <deque>
#include <memory>

#include "collectives/nccl/communicator.h"

namespace troupe::collectives {

// The right to launch NCCL work on one GPU. NCCL needs all ranks to launch in one order, and MPI
// promises none. Each operation therefore holds this lock on all of its ranks, from before it is
// launched until it has ended. Two that share a GPU then never overlap, so cannot be reordered.
//
// The program promises the order of calls on streams, so those hold the lock only while they
// launch. Other operations are kept out until the work on streams has ended.
class LaunchLock {
 public:
  enum class Holder : std::uint8_t { nobody, message, collective };
  struct Release {
    void operator()(LaunchLock* launch_lock) const { launch_lock->holder_ = Holder::nobody; }
  };
  using Guard = std::unique_ptr<LaunchLock, Release>;

  explicit LaunchLock(Engine& engine) : engine_(engine) {}
  Pool& pool() const { return engine_.pool(); }

  // Leaves `guard` empty if the lock is busy. It waits a while for a message, since both of its
  // ranks have arrived, but never for a collective, which may be waiting for a rank that waits
  // here.
  Task try_lock(Guard& guard, Holder holder);
  Task lock_for_stream(Guard& guard);

  // Notes work that is now on `stream`. Unless the task is done at once, it lasts while there is
  // such work, and fails if any does.
  Task watch(std::shared_ptr<NcclCommunicator> nccl_comm, device::Stream stream);
  bool has_stream_work();

 private:
  struct StreamWork {
    std::shared_ptr<NcclCommunicator> nccl_comm;
    device::Event end;
  };

  Engine& engine_;
  Holder holder_ = Holder::nobody;
  std::deque<StreamWork> stream_work_;
  bool is_watching_ = false;
};

}  // namespace troupe::collectives
