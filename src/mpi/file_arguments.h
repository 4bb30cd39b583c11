// Checks that the calls on files share.
#pragma once

#include "mpi/call.h"

namespace troupe::mpi {

inline void refuse_sequential(const io::File& file) {
  if (!file.mode().is_sequential) return;
  fail(ErrorClass::unsupported,
       "\"{}\" is open with MPI_MODE_SEQUENTIAL, so it has only the shared and ordered calls",
       file.path());
}

inline void require_access(const io::File& file, io::Direction direction) {
  if (direction == io::Direction::write && !file.mode().may_write) {
    fail(ErrorClass::read_only, "\"{}\" is open with MPI_MODE_RDONLY; open it with MPI_MODE_RDWR",
         file.path());
  }
  if (direction == io::Direction::read && !file.mode().may_read) {
    fail(ErrorClass::access, "\"{}\" is open with MPI_MODE_WRONLY; open it with MPI_MODE_RDWR",
         file.path());
  }
}

// Collective. Takes the hints that Troupe knows, and ignores the rest.
void take_hints(UserFile& file, MPI_Info info);

}  // namespace troupe::mpi
