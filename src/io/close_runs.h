// Reading and writing many short runs of a file that lie close together, with a few system calls in
// place of one for each. The gaps between the runs may be another writer's.
//
// A read fetches the gaps too, and copies the runs out (*data sieving*). A write has two ways:
//
// - It stores the runs into a mapping of the file. That touches no gap and takes no lock, but needs
//   a local file system.
// - It sieves: reads the range, copies the runs in, and writes it all back. That loses whatever is
//   written to a gap meanwhile, so it is done only if the program asks, and all writes then lock.
#pragma once

#include <optional>

#include "io/disk_file.h"

namespace troupe::io {

// The range of the file that an access spans, its size, and its number of contiguous runs.
struct Footprint {
  Footprint() = default;
  explicit Footprint(const Buffer& places);

  Bounds span;
  std::size_t bytes = 0;
  std::size_t run_count = 0;
};

// The addresses in `places` are ascending file offsets, within a range that may be held in memory.
// If a system call for each run is the better way, or the only one, these do nothing and say so.

// Returns the number of bytes read, which is short only at the end of the file.
std::optional<std::size_t> try_to_read_close_runs(const DiskFile& file, const Buffer& places,
                                                  const Buffer& data);
// If the file sieves writes, the caller must have locked the range.
bool try_to_write_close_runs(DiskFile& file, const Buffer& places, const Buffer& data);

}  // namespace troupe::io
