// Between a request's outcome and the program's MPI_Status.
#pragma once

#include <mpi.h>

#include "mpi/abi/current.h"
#include "mpi/arguments.h"
#include "runtime/user_request.h"

namespace troupe::mpi {

// Leaves MPI_ERROR alone, as the standard asks, except in the empty status.
inline void write_status(MPI_Status* status, const Outcome& outcome) {
  if (status == MPI_STATUS_IGNORE) return;
  output(status, "status");
  status->MPI_SOURCE = outcome.source == any ? MPI_ANY_SOURCE : outcome.source;
  if (outcome.source == nobody) status->MPI_SOURCE = MPI_PROC_NULL;
  status->MPI_TAG = outcome.tag == any ? MPI_ANY_TAG : outcome.tag;
  Abi::set_hidden_fields(*status, outcome.bytes, outcome.is_cancelled);
  if (outcome.is_of_nothing) status->MPI_ERROR = MPI_SUCCESS;
}

inline Outcome read_status(const MPI_Status& status) {
  int source = status.MPI_SOURCE == MPI_ANY_SOURCE ? any : status.MPI_SOURCE;
  if (status.MPI_SOURCE == MPI_PROC_NULL) source = nobody;
  return {source, status.MPI_TAG == MPI_ANY_TAG ? any : status.MPI_TAG, Abi::bytes_in(status),
          Abi::is_cancelled(status)};
}

// Writes the status, and throws if the operation failed.
inline void conclude(MPI_Status* status, const Outcome& outcome) {
  write_status(status, outcome);
  if (outcome.failure) std::rethrow_exception(outcome.failure);
}

}  // namespace troupe::mpi
