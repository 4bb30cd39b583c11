// Finding the launcher that started this process, in MPI_Init.
#pragma once

#include <memory>

#include "bootstrap/bootstrap.h"

namespace troupe {

// Throws if Open MPI is loaded. The launcher sees only the libraries that the program names itself.
void refuse_open_mpi();

// Connects to whichever launcher started this process, or makes it a world of one if none did.
// Throws if it is one of several tasks that have no way to find each other.
std::unique_ptr<Bootstrap> join_launched_job();

}  // namespace troupe
