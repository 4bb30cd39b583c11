// Independent MPI-IO: one rank reads or writes with no help from the others.
#pragma once

#include <memory>

#include "io/disk_file.h"
#include "io/view.h"

namespace troupe::io {

// What one member reads or writes in one call.
struct Portion {
  Direction direction;
  std::shared_ptr<const View> view;
  std::size_t position;
  Buffer data;  // As the file stores it.
  bool is_atomic;

  Buffer places() const { return view->places(position, data.size()); }
  // How many of its bytes lie before that offset. Only for a view that is ascending.
  std::size_t bytes_before(std::int64_t offset) const {
    return std::clamp(view->position_of(offset), position, position + data.size()) - position;
  }
};

// The range of the file that an access spans, its size, and its number of contiguous runs.
struct Footprint {
  Footprint() = default;
  explicit Footprint(const Buffer& places);

  Bounds span;
  std::size_t bytes = 0;
  std::size_t run_count = 0;
};

// Returns the number of bytes moved, which is short only at the end of the file.
std::size_t transfer_independently(DiskFile& file, const Portion& portion);

}  // namespace troupe::io
