// Spawning is a request to the launcher, and then an accept. The root opens a port, and the
// children find its name in their environment and connect to it as they start MPI.
#pragma once

#include <functional>

#include "runtime/process.h"

namespace troupe {

// One program of a spawn, as the root was given it.
struct SpawnArguments {
  std::vector<std::string> command;
  int count = 0;
  Hints hints;
};

// Collective. `read_arguments` is called only at the root. `are_started` gets a flag for each
// process that was asked for, even if this throws.
Communicator spawn_children(Process& process, Communicator& parents, int root,
                            const std::function<std::vector<SpawnArguments>()>& read_arguments,
                            std::vector<bool>& are_started);

}  // namespace troupe
