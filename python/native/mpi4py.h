// Giving a communicator to mpi4py.
#pragma once

#include "channel.h"

namespace troupe::python {

// The same object each time.
nb::object to_mpi4py(Channel& channel);

// C code may keep a handle that mpi4py has dropped, so it lasts as long as its world. This frees
// those that mpi4py has dropped and whose worlds are closed.
void free_unused_handles();

}  // namespace troupe::python
