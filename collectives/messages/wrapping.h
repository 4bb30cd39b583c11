#pragma once

#include <algorithm>

#include "collectives/blocks.h"

namespace troupe::collectives {

// Visits `count` of `size` blocks from `first` on: as one run, or as two if they wrap past the
// last.
void for_each_wrapping_run(const Blocks& blocks, int size, int first, int count, auto visit) {
  visit(blocks.of({first, std::min(first + count, size)}));
  if (first + count > size) visit(blocks.of({0, first + count - size}));
}

}  // namespace troupe::collectives
