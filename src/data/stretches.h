// A view's layout as plain numbers, for another process or for a file.
#pragma once

#include <span>
#include <vector>

#include "data/buffer.h"
#include "data/datatype.h"
#include "data/layout.h"

namespace troupe {

// `count` runs of `bytes`, which begin `stride` apart.
struct Stretch {
  std::ptrdiff_t offset;
  std::size_t count;
  std::ptrdiff_t stride;
  std::size_t bytes;

  std::ptrdiff_t offset_of(std::size_t run) const {
    return offset + static_cast<std::ptrdiff_t>(run) * stride;
  }
  std::ptrdiff_t end_of(std::size_t run) const {
    return offset_of(run) + static_cast<std::ptrdiff_t>(bytes);
  }
};

// In packed order, for a view whose base address stands for an offset. Runs at even distances are
// merged, so the list is short for a regular pattern however it was described.
std::vector<Stretch> stretches_of(const Buffer& view);

// From the lowest byte to past the highest.
Bounds span_of(std::span<const Stretch> stretches);

Layout layout_of(std::span<const Stretch> stretches);

}  // namespace troupe
