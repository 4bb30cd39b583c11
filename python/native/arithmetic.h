// The values of `op`. Nothing here needs the GIL.
#pragma once

#include "collectives/operation.h"
#include "metadata.h"

namespace troupe::python {

struct Op {
  std::string_view name;
  ReduceOp on_numbers;
  ReduceOp on_booleans;  // As in NumPy.
  bool is_mean = false;  // Its reduction is the sum, for `start_mean`.
};

// Each throws if there is none.
const Op& op_named(std::string_view name);
Reduction reduction_for(const Op& op, const Dtype& dtype);

// Runs a reduction that sums items of that dtype, and divides its output by the number of ranks.
Task start_mean(collectives::Team team, collectives::Resources resources,
                collectives::Operation operation, const Dtype& dtype);

}  // namespace troupe::python
