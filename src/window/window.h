// One-sided communication.
//
// Each member exposes a *part*. One that this process maps is reached by plain loads and stores,
// under its Guard: its own, and those on its node if the window allocated them. Any other is
// reached by Errands to its owner's Server.
#pragma once

#include <optional>
#include <vector>

#include "transport/shm/mapping.h"
#include "window/errands.h"
#include "window/server.h"

namespace troupe::window {

enum class Flavor : std::uint8_t { created, allocated, shared, dynamic };

class Window {
 public:
  // What one member asks for.
  struct Plan {
    Flavor flavor;
    std::size_t bytes = 0;
    std::ptrdiff_t unit = 1;    // Of displacements.
    std::byte* base = nullptr;  // If it is created.
    bool may_be_apart = true;   // Parts that are allocated need not follow each other.
  };

  struct Part {
    std::byte* base = nullptr;  // Null if it is not mapped, so addresses in it are offsets.
    std::size_t bytes = 0;
    std::ptrdiff_t unit = 1;
    Guard guard;  // Empty if it is not mapped.

    // None unless that many bytes from there lie within the part.
    std::optional<std::ptrdiff_t> offset_of(std::ptrdiff_t displacement, std::size_t size) const {
      std::ptrdiff_t offset = 0;
      if (__builtin_mul_overflow(displacement, unit, &offset) || size > bytes ||
          static_cast<std::size_t>(offset) > bytes - size)
        return std::nullopt;
      return offset;
    }
  };

  // Collective over the parent. The terms are those of its ledger.
  Window(Communicator& parent, const Plan& plan, Ledger::Terms terms);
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
  // If so, members wait whenever another's engine does not advance.
  bool is_served() const { return server_.has_value(); }

  void attach(Bounds addresses) { regions_.add(addresses); }
  bool detach(std::ptrdiff_t address) { return regions_.remove(address); }

  // A view of a member's part, for an Access. Throws if it does not lie within that.
  Buffer locate(int rank, std::ptrdiff_t displacement, std::size_t count,
                const Datatype& type) const {
    std::size_t bytes = 0;
    if (type.is_dense() && !__builtin_mul_overflow(count, type.size(), &bytes)) {
      if (const auto offset = part(rank).offset_of(displacement, bytes))
        return {displaced(part(rank).base, *offset), bytes};
    }
    return locate_with_care(rank, displacement, count, type);
  }
  // Those bytes of a part, if they are mapped and may be accessed without more ado. Otherwise none.
  std::span<std::byte> reach(int rank, std::ptrdiff_t displacement, std::size_t bytes) {
    if (!has_member(rank) || (hold_on(rank) < Hold::started && !has_fenced_access_)) return {};
    const Part& target = part(rank);
    const std::optional<std::ptrdiff_t> offset = target.offset_of(displacement, bytes);
    return offset && target.guard ? std::span(target.base + *offset, bytes)
                                  : std::span<std::byte>();
  }
  // Returns null if it is done already. The types are those of the operand and the result, if any.
  Errands::Errand start(int rank, const Access& access, const Datatype* operand_type = nullptr,
                        const Datatype* result_type = nullptr) {
    if (hold_on(rank) < Hold::started) [[unlikely]]
      admit(rank, access.target);
    if (!part(rank).guard) return send_errand(rank, access, operand_type, result_type);
    apply(access, part(rank).guard, members_);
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
  // Of one rank, or of `any` for all. A local flush only frees the origin's buffers.
  void flush(int rank, bool is_local);
  // Does that and returns true, if a memory barrier is all that it takes.
  bool flush_at_once(int rank) {
    if (!has_member(rank) || hold_on(rank) <= Hold::started || server_ ||
        calls_until_catching_up_ == 0 || members_.failure() != nullptr)
      return false;
    --calls_until_catching_up_;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return true;
  }
  // Orders this process's loads and stores.
  void synchronize();

 private:
  // What lets this member access a part. The first three do not yet.
  enum class Hold : std::uint8_t {
    none,
    deferred,  // MPI_Win_lock_all asks a server only when there is a first access.
    asked,
    started,
    unchecked,
    shared,
    exclusive,
  };

  bool has_member(int rank) const { return static_cast<std::size_t>(rank) < holds_.size(); }
  Hold& hold_on(int rank) { return holds_[static_cast<std::size_t>(rank)]; }
  void allocate_parts(std::span<const Plan> plans);
  Buffer locate_with_care(int rank, std::ptrdiff_t displacement, std::size_t count,
                          const Datatype& type) const;
  Errands::Errand send_errand(int rank, const Access& access, const Datatype* operand_type,
                              const Datatype* result_type);

  // In epochs.cpp:
  void admit(int rank, const Buffer& target);
  const char* open_access_epoch() const;
  void refuse_overlap(const char* epoch) const;
  void take_lock(int rank, LockKind kind);
  void give_up_lock(int rank);
  void settle(int rank, bool is_local = false);
  void meet(std::string_view occasion);

  Flavor flavor_;
  Communicator members_;
  Wire wire_;
  shm::Mapping<std::byte> memory_;
  std::vector<Part> parts_;
  std::size_t seat_ = 0;
  Regions regions_;
  Errands errands_;
  std::optional<Server> server_;

  std::vector<Hold> holds_;
  int lock_count_ = 0;
  bool has_locked_all_ = false;
  bool is_fenced_ = false;
  bool has_fenced_access_ = false;
  std::optional<std::vector<int>> started_;
  std::optional<Task> exposure_;
  unsigned calls_until_catching_up_ = 0;
};

}  // namespace troupe::window
