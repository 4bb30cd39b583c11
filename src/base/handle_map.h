#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

namespace troupe {

// Values by handles that can be sent to another process. A handle is never valid again once its
// value has been taken, so a late or bad one finds nothing. Values stay where they are.
template <typename Value>
class HandleMap {
 public:
  using Handle = std::uint64_t;  // A generation, and then an index.

  Handle add(Value value) {
    if (free_.empty()) {
      free_.push_back(entries_.size());
      entries_.emplace_back();
    }
    const Handle handle = free_.back() + one_generation;
    free_.pop_back();
    Entry& entry = entries_[handle % one_generation];
    entry.handle = handle;
    entry.value.emplace(std::move(value));
    return handle;
  }

  Value* find(Handle handle) {
    if (handle % one_generation >= entries_.size()) return nullptr;
    Entry& entry = entries_[handle % one_generation];
    return entry.handle == handle && entry.value ? &*entry.value : nullptr;
  }

  // The handle must be valid.
  Value take(Handle handle) {
    Value value = std::move(*find(handle));
    entries_[handle % one_generation].value.reset();
    free_.push_back(handle);
    return value;
  }

  std::vector<Handle> handles_where(const auto& predicate) const {
    std::vector<Handle> handles;
    for (const Entry& entry : entries_) {
      if (entry.value && predicate(*entry.value)) handles.push_back(entry.handle);
    }
    return handles;
  }

 private:
  static constexpr Handle one_generation = Handle{1} << 32;

  struct Entry {
    Handle handle = 0;
    std::optional<Value> value;
  };

  std::deque<Entry> entries_;
  std::vector<Handle> free_;  // The last handle of each empty entry.
};

}  // namespace troupe
