#pragma once

#include "runtime/process.h"

namespace troupe {

// For TROUPE_STRICT: prints the messages that this rank has not received, and the requests that it
// has neither completed nor freed.
void list_leftovers(Process& process);

}  // namespace troupe
