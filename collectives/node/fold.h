#pragma once

#include "collectives/team.h"

namespace troupe::collectives {

// Reduces one operand from every rank into `result`. The others' begin `offset` bytes into their
// posts. They are grouped as a Hypercube groups them, so the result rounds as that of the
// algorithms that send messages does, and the operation need not commute.
void fold(const Team& team, const Area& area, const Reduction& reduction, std::size_t offset,
          const Buffer& own, const Buffer& result);

// Whether `fold` reads or writes it where it lies, although it is not contiguous.
bool can_fold_by_runs(const Buffer& buffer, const Reduction& reduction);

}  // namespace troupe::collectives
