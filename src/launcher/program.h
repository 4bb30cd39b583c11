// Finding a rank's executable, and making it load this installation of Troupe.
#pragma once

#include <string>

#include "launcher/environment.h"

namespace troupe::launcher {

// Looks along PATH and then, as other launchers do, in the working directory. Throws CannotRun.
std::string find_program(const std::string& name, const Environment& environment);

// Whether it was linked with MPICH or Intel MPI.
bool needs_mpich(const std::string& program);

// Makes a program that was built for another MPI load this installation.
void substitute_troupe(const std::string& program, bool has_mpich_abi, Environment& environment);

}  // namespace troupe::launcher
