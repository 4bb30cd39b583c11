// The head: the mpirun process that the user started.
#pragma once

#include <csignal>

#include "launcher/options.h"

namespace troupe::launcher {

// The signals that ask mpirun to end or pause the job, or that it passes on. They must be blocked.
sigset_t interrupting_signals();

// Runs the job and those that it spawns, and forwards input, output and signals. Returns mpirun's
// exit status.
int run_head(Options options);

}  // namespace troupe::launcher
