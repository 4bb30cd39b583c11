// A launcher names a rank in the environment, and a wrapper script or a debugger passes that on. So
// does a rank that starts another MPI program, which must not take itself for that rank.
#pragma once

#include "base/system.h"

namespace troupe {

// Whether a process that started this one has already taken the rank.
bool is_rank_claimed();

// Takes the rank, for as long as the descriptor is open. It removes the launcher's variables, so
// the launcher's client must have read them.
Descriptor claim_rank();

}  // namespace troupe
