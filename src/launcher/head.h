// The head: the mpirun process that the user started.
#pragma once

#include <csignal>

#include "launcher/options.h"

namespace troupe::launcher {

// The signals that ask mpirun to end or pause the job, or that it passes on. They must be blocked.
sigset_t interrupting_signals();

// Starts an agent on each host, forwards input, output and signals, and decides how the job has
// ended. Returns mpirun's exit status.
int run_head(Options options);

}  // namespace troupe::launcher
