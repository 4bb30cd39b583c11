// A file view, as MPI_File_set_view sets it.
#pragma once

#include "data/datatype.h"

namespace troupe::io {

// The bytes of a file that one process sees: copies of the filetype, from a displacement on. A
// *position* counts only those bytes, and an *offset* counts all of the file's.
class View {
 public:
  static constexpr std::int64_t largest_offset = std::int64_t{1} << 61;

  // `unit` is the etype. Both types are in the file's data representation.
  View(std::int64_t displacement, const Datatype& unit, const Datatype& filetype);

  std::int64_t displacement() const { return displacement_; }
  std::size_t unit_bytes() const { return unit_bytes_; }
  // Whether a later position always has a greater offset.
  bool is_ascending() const { return is_ascending_; }

  // The bytes at those positions, as a Buffer whose addresses are file offsets. Throws if they are
  // beyond the view.
  Buffer places(std::size_t position, std::size_t bytes) const;
  std::int64_t offset_of(std::size_t position) const;
  // The first position at that offset or beyond.
  std::size_t position_of(std::int64_t offset) const;

 private:
  std::int64_t displacement_;
  std::size_t unit_bytes_;
  Layout layout_;
  bool is_ascending_ = true;
};

}  // namespace troupe::io
