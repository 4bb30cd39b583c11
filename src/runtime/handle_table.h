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
// range has gone round. The low bits are an index, and numbers whose entry is taken are passed
// over. At least half of the entries are free, so on average at most one number is passed over.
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
      } while (entries_[latest_ & mask_].object);
      Entry& entry = entries_[latest_ & mask_];
      entry.object = object;
      entry.handle = object.handle_ = latest_;
      ++live_count_;
    }
    ++entries_[object.handle_ & mask_].uses;
    return object.handle_;
  }

  // Ends one use. The object lives on while anything else refers to it.
  void release(Base& object) {
    Entry& entry = entries_[object.handle_ & mask_];
    if (--entry.uses > 0) return;
    object.handle_ = 0;
    --live_count_;
    entry.object = {};
  }

  // Null if the handle is stale, of another kind, or was never one.
  template <typename Target>
  [[gnu::always_inline]] Target* find(std::uintptr_t handle) const {
    const Entry& entry = entries_[handle & mask_];
    if (entry.handle != handle && entry.handle != without_sign_extension(handle)) return nullptr;
    Base* object = entry.object.get();
    return object && object->kind() == Target::own_kind ? static_cast<Target*>(object) : nullptr;
  }

  template <typename Target>
  std::vector<Target*> all() const {
    std::vector<Target*> found;
    for (const Entry& entry : entries_) {
      if (auto* target = entry.object ? find<Target>(entry.handle) : nullptr)
        found.push_back(target);
    }
    return found;
  }

  bool is_last_use(const Base& object) const { return entries_[object.handle_ & mask_].uses == 1; }

 private:
  struct Entry {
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
    std::vector<Entry> old = std::exchange(entries_, std::vector<Entry>(2 * entries_.size()));
    mask_ = entries_.size() - 1;
    for (Entry& entry : old) {
      if (entry.object) entries_[entry.handle & mask_] = std::move(entry);
    }
  }

  std::size_t mask_ = 63;
  std::vector<Entry> entries_ = std::vector<Entry>(mask_ + 1);
  std::size_t live_count_ = 0;
  std::uint32_t latest_ = last;
};

// The range stops short of -1, which programs use to mean no handle.
using HandleTable = HandleTableOf<Object, 0xc000'0000, 0xffff'fffe>;
using ThreadSafeHandleTable = HandleTableOf<ThreadSafeObject, lowest_made_handle, 0xbfff'ffff>;

}  // namespace troupe
