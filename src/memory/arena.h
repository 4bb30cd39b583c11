#pragma once

#include <cstddef>
#include <map>
#include <span>

namespace troupe {

// Hands out parts of one fixed range of addresses, by first fit. It never touches the memory, which
// may therefore be a device's.
class Arena {
 public:
  Arena() = default;
  explicit Arena(std::span<std::byte> range) : range_(range) {}

  // Null if no gap is large enough.
  std::byte* allocate(std::size_t bytes) {
    constexpr std::size_t alignment = 256;
    bytes = (bytes + alignment - 1) / alignment * alignment;
    std::size_t gap = 0;
    for (const auto& [start, end] : in_use_) {
      if (start - gap >= bytes) break;
      gap = end;
    }
    if (range_.size() - gap < bytes) return nullptr;
    in_use_.emplace(gap, gap + bytes);
    return range_.data() + gap;
  }
  void release(const std::byte* block) {
    in_use_.erase(static_cast<std::size_t>(block - range_.data()));
  }

 private:
  std::span<std::byte> range_;
  std::map<std::size_t, std::size_t> in_use_;  // The offsets of each block's start and end.
};

}  // namespace troupe
