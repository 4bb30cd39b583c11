// The predefined handles of every ABI in the process, so that each front can accept the others'.
// They are registered at load time because they may be addresses, which no compiler knows.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "runtime/object.h"

namespace troupe {

// One ABI's predefined handles. Every ABI lists those of a kind in the same order, so a position
// names the same object in all of them.
class AbiHandles {
 public:
  struct Handle {
    std::uintptr_t number;  // Its bits in C.
    int fortran_integer;
  };

  void add(Object::Kind kind, Handle handle) { by_kind_[index_of(kind)].push_back(handle); }
  // Shows the finished lists to the other ABIs; this object must then never be destroyed. Call it
  // as a library is initialised, which the loader does for one library at a time.
  void join_registry();

  const std::vector<Handle>& of(Object::Kind kind) const { return by_kind_[index_of(kind)]; }
  // The registered ABIs form a ring, so following this visits all the others and comes back.
  const AbiHandles* next() const { return next_.load(std::memory_order_acquire); }
  bool is_alone() const { return next_.load(std::memory_order_relaxed) == this; }

 private:
  static std::size_t index_of(Object::Kind kind) { return static_cast<std::size_t>(kind); }

  std::atomic<const AbiHandles*> next_ = this;
  std::array<std::vector<Handle>, Object::kind_count> by_kind_;
};

}  // namespace troupe
