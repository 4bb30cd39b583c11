// An intercommunicator whose groups are from different worlds. Most of its members may never have
// heard of each other, so they exchange cards and form a world for it, which lasts as long as the
// local group's does, and serves every intercommunicator between the same two groups.
#pragma once

#include "communicator/constructors.h"
#include "runtime/process.h"

namespace troupe {

// As `join`, for groups of any worlds.
Communicator join_groups_of_any_worlds(Process& process, Communicator& local, int leader,
                                       const Bridge& bridge);

}  // namespace troupe
