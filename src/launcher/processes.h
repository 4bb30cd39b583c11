// Starting and ending processes.
#pragma once

#include <sys/types.h>

#include <array>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/system.h"
#include "launcher/job.h"
#include "topology/cpus.h"

namespace troupe::launcher {

// Why a program cannot run, with the exit status that a shell would give.
struct CannotRun : std::runtime_error {
  CannotRun(const std::string& program, int error_number);
  int status;
};

struct Pipe {
  Pipe();
  Descriptor reader;
  Descriptor writer;
};

void make_non_blocking(const Descriptor& descriptor);

// The child dies if this process does. It is bound to `cpus`, unless that is empty.
pid_t spawn(const std::string& path, const std::vector<std::string>& command,
            const Environment& environment, const CpuSet& cpus,
            const std::array<int, 3>& standard_streams);

// From now on, orphaned descendants become our children, so that we can find them.
void adopt_orphans();
// Kills every descendant, and waits until they are gone.
void kill_descendants();

}  // namespace troupe::launcher
