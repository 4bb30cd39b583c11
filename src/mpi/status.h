#pragma once

#include <mpi.h>

#include <cstring>

#include "mpi/arguments.h"
#include "runtime/user_request.h"

namespace troupe::mpi {

// The two fields that the program cannot read for itself.
#ifdef TROUPE_MPICH_ABI
inline std::size_t bytes_in(const MPI_Status& status) {
  return std::size_t{static_cast<unsigned>(status.count_hi_and_cancelled) >> 1} << 32 |
         static_cast<unsigned>(status.count_lo);
}
inline bool is_cancelled(const MPI_Status& status) {
  return (status.count_hi_and_cancelled & 1) != 0;
}
inline void set_hidden_fields(MPI_Status& status, std::size_t bytes, bool cancelled) {
  status.count_lo = static_cast<int>(bytes);
  status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1 | (cancelled ? 1 : 0));
}
#else
inline std::size_t bytes_in(const MPI_Status& status) {
  std::size_t bytes = 0;
  std::memcpy(&bytes, status.MPI_internal, sizeof bytes);
  return bytes;
}
inline bool is_cancelled(const MPI_Status& status) { return status.MPI_internal[2] != 0; }
inline void set_hidden_fields(MPI_Status& status, std::size_t bytes, bool cancelled) {
  std::memcpy(status.MPI_internal, &bytes, sizeof bytes);
  status.MPI_internal[2] = cancelled;
}
#endif

// Leaves MPI_ERROR alone, as the standard asks, except in the empty status.
inline void write_status(MPI_Status* status, const Outcome& outcome) {
  if (status == MPI_STATUS_IGNORE) return;
  output(status, "status");
  status->MPI_SOURCE = outcome.source == any ? MPI_ANY_SOURCE : outcome.source;
  if (outcome.source == nobody) status->MPI_SOURCE = MPI_PROC_NULL;
  status->MPI_TAG = outcome.tag == any ? MPI_ANY_TAG : outcome.tag;
  set_hidden_fields(*status, outcome.bytes, outcome.is_cancelled);
  if (outcome.is_of_nothing) status->MPI_ERROR = MPI_SUCCESS;
}

inline Outcome read_status(const MPI_Status& status) {
  int source = status.MPI_SOURCE == MPI_ANY_SOURCE ? any : status.MPI_SOURCE;
  if (status.MPI_SOURCE == MPI_PROC_NULL) source = nobody;
  return {source, status.MPI_TAG == MPI_ANY_TAG ? any : status.MPI_TAG, bytes_in(status),
          is_cancelled(status)};
}

// Writes the status, and throws if the operation failed.
inline void conclude(MPI_Status* status, const Outcome& outcome) {
  write_status(status, outcome);
  if (outcome.failure) std::rethrow_exception(outcome.failure);
}

}  // namespace troupe::mpi
