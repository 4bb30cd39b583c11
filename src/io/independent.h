// Independent MPI-IO: one rank reads or writes with no help from the others.
#pragma once

#include <memory>

#include "io/close_runs.h"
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
};

// Returns the number of bytes moved, which is short only at the end of the file.
std::size_t transfer_independently(DiskFile& file, const Portion& portion);

}  // namespace troupe::io
