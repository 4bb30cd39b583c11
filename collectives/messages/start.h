// The back end that runs a collective as point-to-point messages. It serves every kind of memory.
#pragma once

#include "collectives/operation.h"

namespace troupe::collectives {

Task start_messages(const Team& team, const Operation& operation);

}  // namespace troupe::collectives
