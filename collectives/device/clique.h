#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "collectives/team.h"
#include "device/devices.h"

namespace troupe::collectives {

class Router;

// An NCCL communicator: some ranks, each with one GPU. A failure on one rank breaks it on all.
class Clique {
 public:
  // One instruction of a launch.
  struct Order {
    Clique* clique;
    device::Instruction instruction;
    device::Stream stream;
  };

  // It has the members of `parent`, and fails if that does.
  Clique(Router& router, device::Gpu& gpu, const Communicator& parent, std::uint64_t seating);
  Clique(const Clique&) = delete;
  Clique& operator=(const Clique&) = delete;
  ~Clique();

  Pool& pool() const { return members_.engine().pool(); }
  device::Gpu& gpu() const { return gpu_; }
  int rank() const { return members_.rank(); }
  WorldId world() const { return members_.world(); }
  bool has_failed() const { return failure_ != nullptr; }

  Task join(Team team);
  // Done once the orders are on their streams, as one group. All are for the GPU of `first`.
  static Task launch(const Clique& first, std::span<const Order> orders);
  // Done once all on Troupe's own stream has run.
  Task finish();

  // For whoever waits on a stream. Throws if NCCL has failed on any member, or one has died. A
  // kernel that NCCL has given up on ends too, so this must also follow the end of each.
  void check(bool has_ended);
  // Releases every stream that waits for it. Any later use throws.
  void start_aborting(const std::exception_ptr& failure);
  // Gives it back to NCCL. It must be idle.
  void retire() noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  bool is_ready();
  void check_members();
  // Tells the other members, who might otherwise wait for ever, and aborts.
  void break_off(const std::exception_ptr& failure);

  Router& router_;
  device::Nccl& nccl_;
  device::Gpu& gpu_;
  Communicator members_;
  Context parent_;
  device::Nccl::Handle handle_ = nullptr;
  std::exception_ptr failure_;
  Clock::time_point next_roll_call_;
};

// The cliques that a communicator has made.
struct Cliques {
  // By Ballot::seating. Null where ranks have turned out to share a GPU.
  std::map<std::uint64_t, std::shared_ptr<Clique>> by_seating;
  // Those that calls on streams use with no vote, by this rank's GPU.
  std::map<const device::Gpu*, std::shared_ptr<Clique>> for_streams;
  // The same for sends and receives, with the other end too. Null if they are staged.
  std::map<std::pair<const device::Gpu*, PeerId>, std::shared_ptr<Clique>> for_stream_pairs;
};

}  // namespace troupe::collectives
