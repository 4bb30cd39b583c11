#pragma once

#include "launcher/job.h"

namespace troupe::launcher {

// What a program's ranks inherit on a host whose agent has the environment `own`.
Environment environment_for_ranks(const Job& job, const Program& program, const Environment& own);

}  // namespace troupe::launcher
