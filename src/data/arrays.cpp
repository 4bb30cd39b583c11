#include "data/arrays.h"

namespace troupe {

Datatype slice_of_array(const Datatype& element, std::span<const Slicing> dimensions) {
  Datatype slice = element;
  for (const auto& [size, start, block_length, period] : dimensions) {
    const std::ptrdiff_t step = slice.extent();
    const std::ptrdiff_t whole_extent = checked_product(size, step);
    const std::ptrdiff_t remaining = std::max<std::ptrdiff_t>(size - start, 0);
    const std::ptrdiff_t whole_periods = period == 0 ? 0 : remaining / period;
    const std::ptrdiff_t last_start = whole_periods * period;
    const std::ptrdiff_t last_length = std::min(block_length, remaining - last_start);

    Datatype::Builder builder;
    if (whole_periods > 0) {
      const Datatype block =
          Datatype::Builder().add(0, static_cast<std::size_t>(block_length), slice).build();
      builder.add(start * step, static_cast<std::size_t>(whole_periods), period * step, block);
    }
    if (last_length > 0)
      builder.add((start + last_start) * step, static_cast<std::size_t>(last_length), slice);
    slice = builder.build().resized(0, whole_extent);
  }
  return slice;
}

}  // namespace troupe
