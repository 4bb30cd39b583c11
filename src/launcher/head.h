#pragma once

#include <csignal>

#include "launcher/options.h"

namespace troupe::launcher {

// The signals that ask mpirun to end or pause the job, or that it passes on. They must be blocked.
sigset_t interrupting_signals();

// The part of mpirun that faces the user: it starts an agent on each host, carries input, output
// and signals, and judges the job. Returns the exit status.
int run_head(Options options);

}  // namespace troupe::launcher
