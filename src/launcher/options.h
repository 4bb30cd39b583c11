#pragma once

#include <span>
#include <variant>

#include "launcher/job.h"

namespace troupe::launcher {

// The job that mpirun's arguments describe. If there is none to run, as after --help or a mistake,
// prints what there is to say and gives the exit status.
std::variant<Job, int> parse_options(std::span<char*> arguments);

}  // namespace troupe::launcher
