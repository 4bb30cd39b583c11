#pragma once

#include <list>
#include <set>

#include "collectives/device/ballot.h"
#include "collectives/device/slot.h"
#include "device/undertaker.h"

namespace troupe::collectives {

// What a process's transfers of device buffers share, whether NCCL carries them or they are staged.
class Router final : public Courier {
 public:
  Router(Engine& engine, device::Devices& devices) : engine_(engine), devices_(devices) {}

  void turn_nccl_off() { is_nccl_on_ = false; }
  // Waits for the work on streams, and then gives every clique back.
  void close();

  Engine& engine() const { return engine_; }
  Pool& pool() const { return engine_.pool(); }
  device::Devices& devices() const { return devices_; }
  device::Undertaker& undertaker() { return undertaker_; }
  std::set<Clique*>& cliques() { return cliques_; }
  Slot& slot_of(const device::Gpu& gpu) { return slots_.try_emplace(&gpu, engine_).first->second; }
  // Something must then advance the engine while the program is outside MPI.
  bool has_used_streams() const { return has_used_streams_; }

  // What this rank's own buffers allow. There is a `gpu` if there is no objection.
  struct Stance {
    Ballot ballot;
    device::Gpu* gpu = nullptr;
  };
  Stance consider(const Team& team, std::span<const Buffer> buffers, Objection objection,
                  bool is_on_stream);

  // After a vote for NCCL, and with the slot held. Makes the clique on first need, or else objects.
  Task find_clique(Team team, const Communicator& members, Cliques& cache, Stance& stance,
                   std::shared_ptr<Clique>& found);
  // This rank and one other, or this rank alone. Both get the same order and the same context.
  Communicator pair_with(PeerId peer, Context context) const;

  void watch(std::shared_ptr<Clique> clique, device::Stream stream);
  // If it fails, so does the world.
  void run_in_background(WorldId world, Task task);
  // Advances the engine until the task is done, and throws if it has failed.
  void wait_for(const Task& task) const;
  void explain(std::string_view what, const Ballot& ballot, bool is_on_stream = false) const;

  void send(PeerId peer, SendRequest& send, Context meeting) override;
  void fetch(PeerId peer, ReceiveRequest& receive, Context meeting) override;
  void explain_fetch(PeerId peer, const Envelope& envelope) const override;
  void abandon(WorldId world, const Failure& failure) noexcept override;

 private:
  Task supervise(WorldId world, Task task);
  void note_failure(WorldId world, const Error& error);
  Task carry(Communicator pair, Request& request, Buffer data, bool sends, Context context);
  Task move_payload(Communicator& pair, Buffer data, bool sends, bool is_alone);
  Task lease_both_slots(Team team, Stance& stance, Slot::Lease& lease);
  bool has_stream_work();

  Engine& engine_;
  device::Devices& devices_;
  bool is_nccl_on_ = true;
  std::atomic<bool> has_used_streams_ = false;
  device::Undertaker undertaker_;
  std::set<Clique*> cliques_;  // Whoever owns them.
  std::map<const device::Gpu*, Slot> slots_;
  Cliques pairs_;  // For ordinary messages, on any communicator.
  std::list<Task> background_;
};

}  // namespace troupe::collectives
