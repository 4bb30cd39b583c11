#pragma once

#include <csignal>

#include "base/system.h"

namespace troupe::launcher {

// The signals that ask mpirun to end or pause the job. Every thread must have them blocked.
sigset_t interrupting_signals();

// The part of mpirun that faces the user: it carries input, output and signals, and judges the job.
// Returns the exit status once the agent has closed the stream.
int run_head(int rank_count, Descriptor agent);

}  // namespace troupe::launcher
