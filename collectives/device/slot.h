#pragma once

#include <deque>
#include <memory>

#include "collectives/device/clique.h"

namespace troupe::collectives {

// The right to launch NCCL work on one GPU. NCCL needs all ranks to launch in one order, and MPI
// promises none. But if each operation holds the slot on all of its ranks from before it is
// launched until it has ended, no two that share a GPU overlap, and their order cannot differ.
//
// Calls on streams come with a promise of order, so they hold the slot only while they launch.
// Others are kept out until their work has ended.
class Slot {
 public:
  enum class Holder : std::uint8_t { nobody, message, collective };
  struct Release {
    void operator()(Slot* slot) const { slot->holder_ = Holder::nobody; }
  };
  using Lease = std::unique_ptr<Slot, Release>;

  explicit Slot(Engine& engine) : engine_(engine) {}
  Pool& pool() const { return engine_.pool(); }

  // Leaves `lease` empty if the slot is busy. It waits a while for a message, whose ranks are both
  // there, but never for a collective, which may be waiting for a rank that waits for us.
  Task try_to_lease(Lease& lease, Holder holder);
  Task lease_for_stream(Lease& lease);

  // Notes work that is now on `stream`. Unless the task is done at once, it lasts while there is
  // such work, and fails if any does.
  Task watch(std::shared_ptr<Clique> clique, device::Stream stream);
  bool has_stream_work();

 private:
  struct StreamWork {
    std::shared_ptr<Clique> clique;
    device::Mark end;
  };

  Engine& engine_;
  Holder holder_ = Holder::nobody;
  std::deque<StreamWork> stream_work_;
  bool is_watching_ = false;
};

}  // namespace troupe::collectives
