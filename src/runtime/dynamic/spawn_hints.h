// The info keys of a spawn that mean the same under every launcher.
#pragma once

#include "runtime/dynamic/spawn.h"

namespace troupe {

// What to ask the launcher for. `number` is the program's place in the call. Throws on a bad value.
SpawnProgram program_to_spawn(const SpawnArguments& arguments, int number, const std::string& port);

}  // namespace troupe
