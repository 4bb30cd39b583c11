#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "runtime/object.h"

namespace troupe {

// The handle of an object that a program has made is a 32-bit number, so that it fits every ABI and
// Fortran. No predefined handle is in this range, even if it is an address: a program's data lies
// below it, or above it if the program is position-independent, as libraries are.
inline constexpr std::uint32_t lowest_made_handle = 0xa000'0000;
constexpr bool is_made_handle(std::uintptr_t number) {
  return number >= lowest_made_handle && number <= 0xffff'ffff;
}

// A handle that has gone from an int into a pointer has had its sign extended, which this undoes.
constexpr std::uintptr_t without_sign_extension(std::uintptr_t handle) {
  return static_cast<std::intptr_t>(handle) >> 31 == -1 ? handle & 0xffff'ffff : handle;
}

// The handles of the objects that a program has made, from `first` to `last`.
//
// They are given out in rising order, as process ids are, so a stale one is refused until the whole
// range has gone round. The low bits are an index, and numbers whose slot is taken are passed over.
// At least half of the slots are free, so on average at most one number is passed over.
template <typename Base, std::uint32_t first, std::uint32_t last>
class HandleTableOf {
 public:
  static constexpr std::size_t capacity = 1 << 22;

  // Gives the program one more use of the object's handle, making it if need be.
  std::uint32_t publish(Base& object) {
    if (object.handle_ == 0) {
      if (live_count_ > mask_ / 2) grow();
      do {
        latest_ = latest_ == last ? first : latest_ + 1;
      } while (slots_[latest_ & mask_].object);
      Slot& slot = slots_[latest_ & mask_];
      slot.object = object;
      slot.handle = object.handle_ = latest_;
      ++live_count_;
    }
    ++slots_[object.handle_ & mask_].uses;
    return object.handle_;
  }

  // Ends one use. The object lives on while anything else refers to it.
  void release(Base& object) {
    Slot& slot = slots_[object.handle_ & mask_];
    if (--slot.uses > 0) return;
    object.handle_ = 0;
    --live_count_;
    slot.object = {};
  }

  // Null if the handle is stale, of another kind, or was never one.
  template <typename Target>
  Target* find(std::uintptr_t handle) const {
    const Slot& slot = slots_[handle & mask_];
    if (slot.handle != handle && slot.handle != without_sign_extension(handle)) return nullptr;
    Base* object = slot.object.get();
    return object && object->kind() == Target::own_kind ? static_cast<Target*>(object) : nullptr;
  }

  template <typename Target>
  std::vector<Target*> all() const {
    std::vector<Target*> found;
    for (const Slot& slot : slots_) {
      if (auto* target = slot.object ? find<Target>(slot.handle) : nullptr) found.push_back(target);
    }
    return found;
  }

  bool is_last_use(const Base& object) const { return slots_[object.handle_ & mask_].uses == 1; }

 private:
  struct Slot {
    Reference<Base> object;
    std::uint32_t handle = 0;
    std::uint32_t uses = 0;
  };

  [[gnu::noinline]] void grow() {
    if (live_count_ == capacity) {
      fail(ErrorClass::no_memory,
           "this rank holds {} handles, which is the most; complete requests "
           "and free the objects that it has finished with",
           capacity);
    }
    std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
    mask_ = slots_.size() - 1;
    for (Slot& slot : old) {
      if (slot.object) slots_[slot.handle & mask_] = std::move(slot);
    }
  }

  std::size_t mask_ = 63;
  std::vector<Slot> slots_ = std::vector<Slot>(mask_ + 1);
  std::size_t live_count_ = 0;
  std::uint32_t latest_ = last;
};

// The range stops short of -1, which programs use to mean no handle.
using HandleTable = HandleTableOf<Object, 0xc000'0000, 0xffff'fffe>;
using ThreadSafeHandleTable = HandleTableOf<ThreadSafeObject, lowest_made_handle, 0xbfff'ffff>;

}  // namespace troupe
