// An RMA window: MPI's one-sided communication.
//
// Each rank exposes a *part* of the window. This process maps its own part and, if the window
// allocated the memory, the others on its node. It accesses those with loads and stores, under
// their WindowLock. For any other part, PendingOperations sends a command to the owner's Server.
#pragma once

#include <optional>
#include <vector>

#include "transport/shm/mapping.h"
#include "window/pending_operations.h"
#include "window/server.h"

namespace troupe::window {

enum class Flavor : std::uint8_t { created, allocated, shared, dynamic };

class Window {
 public:
  // One rank's arguments to the call that creates the window.
  struct Arguments {
    Flavor flavor;
    std::size_t bytes = 0;
    std::ptrdiff_t unit = 1;           // Of displacements.
    std::byte* base = nullptr;         // Only for MPI_Win_create.
    bool may_be_noncontiguous = true;  // The hint alloc_shared_noncontig.
  };

  struct Part {
    std::byte* base = nullptr;  // Null if it is not mapped, so addresses in it are offsets.
    std::size_t bytes = 0;
    std::ptrdiff_t unit = 1;
    WindowLock locks;  // Empty if it is not mapped.
  };

  // Collective over the parent. `policy` names the window in errors, and gives its failure scope.
  Window(Communicator& parent, const Arguments& arguments, CommunicatorRecord::Options policy);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  // Throws unless this member has ended all of its epochs.
  void require_no_epoch() const;
  // Collective. Even if it throws, nothing touches the window again.
  void close();

  Flavor flavor() const { return flavor_; }
  const Communicator& members() const { return members_; }
  Communicator& members() { return members_; }
  const Wire& wire() const { return wire_; }
  const Part& part(int rank) const { return parts_[static_cast<std::size_t>(rank)]; }
  // Whether some parts are reached by messages, so that other ranks rely on this one's progress.
  bool is_served() const { return server_.has_value(); }

  // Kept here, since asking for the table takes as long as an accumulate.
  const KernelTable& kernels() const { return kernels_; }

  void attach(Bounds addresses) { regions_.add(addresses); }
  bool detach(std::ptrdiff_t address) { return regions_.remove(address); }

  bool has_member(int rank) const { return rank >= 0 && rank < member_count_; }
  // The address of some items in a member's part, which is an offset if the part is not mapped.
  // Throws if they do not lie within it.
  std::byte* locate(int rank, std::ptrdiff_t displacement, std::size_t count,
                    const Datatype& type) const {
    const Part& target = part(rank);
    std::size_t bytes = 0;
    std::ptrdiff_t offset = 0;
    if (type.is_dense() && !__builtin_mul_overflow(count, type.size(), &bytes) &&
        !__builtin_mul_overflow(displacement, target.unit, &offset) && bytes <= target.bytes &&
        static_cast<std::size_t>(offset) <= target.bytes - bytes) [[likely]]
      return displaced(target.base, offset);
    return locate_general(rank, displacement, count, type);
  }
  // Whether an operation may be applied to the member's part at once: it is mapped, and an epoch
  // gives access to it already.
  bool is_open(int rank) {
    return (state_of(rank) >= TargetState::started || has_fenced_access_) && part(rank).locks;
  }
  // Starts an RMA operation, and returns null if it is complete already. The datatypes are those of
  // the operand and the result, if any.
  PendingOperations::Handle start(int rank, const Access& access,
                                  const Datatype* operand_type = nullptr,
                                  const Datatype* result_type = nullptr) {
    if (state_of(rank) < TargetState::started) [[unlikely]]
      begin_first_access(rank, access.target);
    if (!part(rank).locks) return send_to_server(rank, access, operand_type, result_type);
    apply(access, part(rank).locks, members_);
    return nullptr;
  }

  // In epochs.cpp. An unchecked call is one with MPI_MODE_NOCHECK.
  void fence(bool opens_epoch);
  void post(std::vector<int> origins, bool is_checked);
  void wait();
  bool test();
  void begin_access(std::vector<int> targets, bool is_checked);
  void complete();
  void lock(int rank, LockKind kind, bool is_checked);
  void unlock(int rank);
  void lock_all(bool is_checked);
  void unlock_all();
  // Flushes one rank, or all for `any`. A local flush waits only until the origin's buffers are
  // free.
  void flush(int rank, bool is_local) {
    if (rank == any || state_of(rank) <= TargetState::started) [[unlikely]]
      require_lock(rank);
    complete_operations(rank, is_local);
  }
  // Orders this process's loads and stores.
  void synchronize();

 private:
  // This rank's right to access one target. The first three values give no access yet.
  enum class TargetState : std::uint8_t {
    none,
    deferred,  // MPI_Win_lock_all asks a server for its lock only at the first access.
    asked,
    started,
    unchecked,
    shared,
    exclusive,
  };

  TargetState& state_of(int rank) { return target_states_[static_cast<std::size_t>(rank)]; }
  void allocate_parts(std::span<const Arguments> all_arguments);
  std::byte* locate_general(int rank, std::ptrdiff_t displacement, std::size_t count,
                            const Datatype& type) const;
  PendingOperations::Handle send_to_server(int rank, const Access& access,
                                           const Datatype* operand_type,
                                           const Datatype* result_type);

  // In epochs.cpp:
  void begin_first_access(int rank, const Buffer& target);
  const char* open_access_epoch() const;
  void refuse_overlap(const char* epoch) const;
  void take_lock(int rank, LockKind kind);
  void give_up_lock(int rank);
  void require_lock(int rank);
  void complete_operations(int rank, bool is_local = false) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    // With no server there are no pending operations either.
    if (server_ || calls_until_catching_up_ == 0 || members_.failure() != nullptr) [[unlikely]]
      return complete_pending(rank, is_local);
    --calls_until_catching_up_;
  }
  void complete_pending(int rank, bool is_local);
  void barrier(std::string_view occasion);

  Flavor flavor_;
  Communicator members_;
  int member_count_ = members_.size();
  const KernelTable& kernels_ = best_kernels();
  Wire wire_;
  shm::Mapping<std::byte> memory_;
  std::vector<Part> parts_;
  std::size_t wait_entry_ = 0;
  Regions regions_;
  PendingOperations pending_;
  std::optional<Server> server_;

  std::vector<TargetState> target_states_;
  int lock_count_ = 0;
  bool has_locked_all_ = false;
  bool is_fenced_ = false;
  bool has_fenced_access_ = false;
  std::optional<std::vector<int>> started_;
  std::optional<Task> exposure_;
  unsigned calls_until_catching_up_ = 0;
};

}  // namespace troupe::window
