// Datatypes for parts of multidimensional arrays.
#pragma once

#include <span>

#include "data/datatype.h"

namespace troupe {

// The indices taken along one dimension: blocks of `block_length`, the first at `start` and each
// later one `period` further on, cut off at `size`. A period of zero means one block.
struct Slicing {
  std::ptrdiff_t size;
  std::ptrdiff_t start;
  std::ptrdiff_t block_length;
  std::ptrdiff_t period = 0;
};

// The dimension that varies fastest comes first. The result's extent is that of the whole array.
Datatype slice_of_array(const Datatype& element, std::span<const Slicing> dimensions);

}  // namespace troupe
