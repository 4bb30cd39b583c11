// The environment variables that a rank starts with.
#pragma once

#include "launcher/job.h"

namespace troupe::launcher {

// What a program's ranks inherit on a host whose agent has the environment `own`.
Environment environment_for_ranks(const Job& job, const Program& program, const Environment& own);

// A rank's place in its job, and among the job's ranks on its host.
struct RankPosition {
  std::size_t rank;
  std::size_t size;
  std::size_t local_rank;
  std::size_t local_size;
};
// Under the names that scripts know from Open MPI's and MPICH's launchers.
void set_rank_variables(Environment& environment, const RankPosition& position);

}  // namespace troupe::launcher
