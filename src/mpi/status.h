#pragma once

#include <mpi.h>

#include <cstring>

#include "runtime/user_request.h"

namespace troupe::mpi {

inline std::size_t bytes_in(const MPI_Status& status) {
  std::size_t bytes = 0;
  std::memcpy(&bytes, status.MPI_internal, sizeof bytes);
  return bytes;
}

// Leaves MPI_ERROR alone, as the standard asks of calls that return a single status.
inline void write_status(MPI_Status* status, const Outcome& outcome) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = outcome.source;
  if (outcome.source < 0)
    status->MPI_SOURCE = outcome.source == any ? MPI_ANY_SOURCE : MPI_PROC_NULL;
  status->MPI_TAG = outcome.tag == any ? MPI_ANY_TAG : outcome.tag;
  std::memcpy(status->MPI_internal, &outcome.bytes, sizeof outcome.bytes);
}

// Writes the status, and throws if the operation failed.
inline void conclude(MPI_Status* status, const Outcome& outcome) {
  write_status(status, outcome);
  if (outcome.failure) std::rethrow_exception(outcome.failure);
}

}  // namespace troupe::mpi
