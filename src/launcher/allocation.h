// The hosts that a batch scheduler, or another MPI's settings, give mpirun through the environment.
#pragma once

#include <vector>

#include "launcher/environment.h"
#include "launcher/hosts.h"

namespace troupe::launcher {

// From the first source that names any; docs/clusters.md has the order. Throws on a mistake.
std::vector<Host> read_allocation(const Environment& environment);

// Whether the hosts come from PBS, Grid Engine or LSF, whose other hosts are reached by ssh.
bool is_in_batch_job_without_srun(const Environment& environment);

}  // namespace troupe::launcher
