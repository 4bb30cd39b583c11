#pragma once

#include "launcher/channel.h"

namespace troupe::launcher {

// The part of mpirun that runs on a node: it hosts PMIx, starts and binds the ranks, and reports to
// the head. If the head or its own parent goes away, it kills them. The signals that end a job,
// SIGPIPE and SIGCHLD must be blocked, and the parent must kill what is left if it dies.
[[noreturn]] void run_agent(Channel head);

}  // namespace troupe::launcher
