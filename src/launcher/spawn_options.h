// Turning a request to spawn into a job, as if it had come from mpirun's command line.
#pragma once

#include "launcher/options.h"
#include "launcher/slots.h"

namespace troupe::launcher {

// The spawner is a rank of `parent`'s job, in that program. `number` is the new job's. Its programs
// have hosts only if their info keys name some. Throws on a mistake.
Options options_for_spawn(const Options& parent, const Program& spawner,
                          const std::vector<SpawnProgram>& programs, int number);

// Settles the numbers of ranks, and the other programs' hosts.
void place_children(Mapping& mapping, const Slots& slots, Slots::Load load);

}  // namespace troupe::launcher
