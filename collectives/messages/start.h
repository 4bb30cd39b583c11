// Runs a collective with the algorithms of messages/ and node/, which serve every kind of memory.
#pragma once

#include "collectives/operation.h"

namespace troupe::collectives {

Task start_messages(const Team& team, const Operation& operation);

}  // namespace troupe::collectives
