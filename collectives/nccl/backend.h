#pragma once

#include <list>
#include <set>

#include "collectives/nccl/launch_lock.h"
#include "collectives/nccl/route_vote.h"
#include "device/reaper.h"

namespace troupe::collectives {

// The process's NCCL state: its communicators, launch locks and background tasks. It also carries
// large point-to-point messages from GPUs, by NCCL or else by staging.
class NcclBackend final : public rendezvous::Protocol {
 public:
  NcclBackend(Engine& engine, device::Devices& devices);

  void turn_nccl_off() { is_nccl_on_ = false; }
  // Waits for the work on streams, and then destroys every NCCL communicator.
  void close();

  Engine& engine() const { return engine_; }
  Pool& pool() const { return engine_.pool(); }
  device::Devices& devices() const { return devices_; }
  device::CommunicatorReaper& reaper() { return reaper_; }
  std::set<NcclCommunicator*>& nccl_comms() { return nccl_comms_; }
  LaunchLock& launch_lock_of(const device::Gpu& gpu) {
    return launch_locks_.try_emplace(&gpu, engine_).first->second;
  }
  // Something must then advance the engine while the program is outside MPI.
  bool has_used_streams() const { return has_used_streams_; }

  // Whether this rank's own buffers suit NCCL. If the vote is for NCCL, `gpu` is set.
  struct Eligibility {
    RouteVote vote;
    device::Gpu* gpu = nullptr;
  };
  Eligibility check_eligibility(const Team& team, std::span<const Buffer> buffers,
                                FallbackReason fallback, bool is_on_stream);

  // After a vote for NCCL, and with the launch lock held. Makes the NCCL communicator on first
  // use. If ranks turn out to share a GPU, it leaves `found` null and vetoes the vote.
  Task find_communicator(Team team, const Communicator& members, NcclCommunicators& cache,
                         Eligibility& eligibility, std::shared_ptr<NcclCommunicator>& found);
  // This rank and one other, or this rank alone. Both get the same order and the same context.
  Communicator pair_with(const Member& partner, Context context) const;

  void watch(std::shared_ptr<NcclCommunicator> nccl_comm, device::Stream stream);
  // If it fails, so does the world.
  void run_in_background(World& world, Task task);
  // Advances the engine until the task is done, and throws if it has failed.
  void wait_for(const Task& task) const;
  void explain(std::string_view what, const RouteVote& vote, bool is_on_stream = false) const;

  // As the device protocol, in point_to_point.cpp:
  bool start(const Route& route, Outgoing& outgoing) override;
  bool get(const Route& route, rendezvous::Incoming& incoming) override;
  void explain_absence(const Route& route, const Envelope& envelope) const override;

 private:
  void abandon(World& world, const Failure& failure) noexcept;
  Task supervise(std::shared_ptr<World> world, Task task);
  void note_failure(World& world, const Error& error);
  Task carry(Communicator pair, Request& request, Destination payload, bool sends, Context context);
  Task move_payload(Communicator& pair, Destination payload, bool sends, bool is_user_message);
  Task lock_both_ends(Team team, Eligibility& eligibility, LaunchLock::Guard& guard);
  bool has_stream_work();

  Engine& engine_;
  device::Devices& devices_;
  bool is_nccl_on_ = true;
  std::atomic<bool> has_used_streams_ = false;
  device::CommunicatorReaper reaper_;
  std::set<NcclCommunicator*> nccl_comms_;  // All that exist. Their caches own them.
  std::map<const device::Gpu*, LaunchLock> launch_locks_;
  NcclCommunicators pairs_;  // For ordinary messages, on any communicator.
  std::list<Task> background_;
  std::uint64_t transfer_count_ = 0;
};

}  // namespace troupe::collectives
