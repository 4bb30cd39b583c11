#pragma once

#include "data/datatype.h"

namespace troupe::io {

// The bytes of a file that one process sees: copies of a *tile*, from a displacement on. A
// *position* counts those bytes alone, and an *offset* all of the file's.
class View {
 public:
  static constexpr std::int64_t largest_offset = std::int64_t{1} << 61;

  // Both types are as the file stores them.
  View(std::int64_t displacement, const Datatype& unit, const Datatype& tile);

  std::int64_t displacement() const { return displacement_; }
  std::size_t unit_bytes() const { return unit_bytes_; }
  // Whether a later position always has a greater offset.
  bool is_ascending() const { return is_ascending_; }

  // Those positions, with offsets for addresses. Throws if the view has no such.
  Buffer places(std::size_t position, std::size_t bytes) const {
    return in({}, 0, position, bytes);
  }
  // The same in a copy of the file from `offset` on.
  Buffer in(std::span<std::byte> copy, std::int64_t offset, std::size_t position,
            std::size_t bytes) const;
  std::int64_t offset_of(std::size_t position) const;
  // The first that is at that offset or beyond.
  std::size_t position_of(std::int64_t offset) const;

 private:
  std::int64_t displacement_;
  std::size_t unit_bytes_;
  Layout layout_;
  bool is_ascending_ = true;
};

}  // namespace troupe::io
