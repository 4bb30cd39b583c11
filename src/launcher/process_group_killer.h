// The last resort for cleaning up ranks, for when an agent is killed with SIGKILL.
#pragma once

#include <array>

#include "base/system.h"

namespace troupe::launcher {

// Has the kernel kill our process group if this process dies while the object exists. That ends the
// ranks behind their wrapper scripts even when no part of mpirun is left to do so.
class ProcessGroupKiller {
 public:
  ProcessGroupKiller();
  ProcessGroupKiller(const ProcessGroupKiller&) = delete;
  ProcessGroupKiller& operator=(const ProcessGroupKiller&) = delete;
  ~ProcessGroupKiller();

 private:
  std::array<Descriptor, 2> ends_;
};

}  // namespace troupe::launcher
