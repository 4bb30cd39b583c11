#pragma once

#include "runtime/process.h"

namespace troupe {

// Prints the messages of collectives that this rank has not received. Under TROUPE_STRICT it prints
// the program's own too, and the requests that it has neither completed nor freed.
void list_leftovers(Process& process);

}  // namespace troupe
