#pragma once

#include "base/system.h"
#include "launcher/job.h"

namespace troupe::launcher {

// The part of mpirun that runs on a node: it hosts PMIx, starts and binds the ranks, and reports to
// the head. If the head goes away, it kills them. The signals that end a job, SIGPIPE and SIGCHLD
// must be blocked.
void run_agent(const Job& job, const Descriptor& head);

}  // namespace troupe::launcher
