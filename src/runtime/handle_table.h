#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "runtime/object.h"

namespace troupe {

// The handles of the objects that a program has made. A handle has 32 bits, so it fits every ABI
// and Fortran: two set bits that no predefined handle has, a generation, and an index. The
// generation changes each time an index is reused, which catches a stale handle.
class HandleTable {
 public:
  static constexpr int index_bits = 22;

  // Gives the program one more use of the object's handle, making it if need be.
  std::uint32_t publish(Object& object) {
    if (object.handle_ == 0) {
      if (free_.empty()) grow();
      Slot& slot = slots_[free_.back()];
      free_.pop_back();
      slot.object = object;
      object.handle_ = slot.handle;
    }
    ++slots_[object.handle_ & index_mask].uses;
    return object.handle_;
  }

  // Ends one use. The object lives on while anything else refers to it.
  void release(Object& object) {
    const std::uint32_t index = object.handle_ & index_mask;
    Slot& slot = slots_[index];
    if (--slot.uses > 0) return;
    object.handle_ = 0;
    slot.handle = (slot.handle + (1U << index_bits)) | marker;
    free_.push_back(index);
    slot.object = {};
  }

  // Null if the handle is stale, of another kind, or was never one.
  template <typename Target>
  Target* find(std::uintptr_t handle) const {
    const std::size_t index = handle & index_mask;
    if (index >= slots_.size() || slots_[index].handle != handle) return nullptr;
    Object* object = slots_[index].object.get();
    return object && object->kind() == Target::own_kind ? static_cast<Target*>(object) : nullptr;
  }

  template <typename Target>
  std::vector<Target*> all() const {
    std::vector<Target*> found;
    for (const Slot& slot : slots_) {
      if (auto* target = find<Target>(slot.handle)) found.push_back(target);
    }
    return found;
  }

  bool is_last_use(const Object& object) const {
    return slots_[object.handle_ & index_mask].uses == 1;
  }

 private:
  static constexpr std::uint32_t index_mask = (1U << index_bits) - 1;
  static constexpr std::uint32_t marker = 3U << 30;

  struct Slot {
    Reference<Object> object;
    std::uint32_t handle = 0;
    std::uint32_t uses = 0;
  };

  [[gnu::noinline]] void grow() {
    // The last index is left out, so that no handle is -1.
    if (slots_.size() == index_mask) {
      fail(ErrorClass::no_memory,
           "this rank holds {} handles, which is the most; complete requests "
           "and free the objects that it has finished with",
           index_mask);
    }
    free_.push_back(static_cast<std::uint32_t>(slots_.size()));
    slots_.push_back({.handle = marker | free_.back()});
  }

  std::vector<Slot> slots_;
  std::vector<std::uint32_t> free_;
};

}  // namespace troupe
