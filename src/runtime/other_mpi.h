// Noticing that another MPI runs in this process, as a world of its own.
#pragma once

namespace troupe {

// Throws if one has been initialised. One that is only loaded does no harm. It is cheap unless a
// library has been loaded since the last call, and any thread may call it.
void refuse_other_running_mpi();

// For a rank of a launched job, which may start one at any time: makes its exit fail if it has.
void refuse_other_running_mpi_at_exit();

}  // namespace troupe
