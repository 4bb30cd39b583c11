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
  // From the lowest byte to past the highest.
  Bounds span() const {
    return {std::min(offset, offset_of(count - 1)), std::max(end_of(0), end_of(count - 1))};
  }
  // Returns whether `next` continues this stretch, which then includes it.
  bool extend(const Stretch& next);
};

// The functions below take a view whose base address stands for an offset.

// In packed order. Runs at even distances are merged, so there are few stretches for a regular
// pattern however it was described. But a record whose members differ in size has one for each.
void for_each_stretch(const Buffer& view, const std::function<void(const Stretch&)>& visit);
std::vector<Stretch> stretches_of(const Buffer& view);

// The span of the whole items that hold the view, which must begin at the start of one. Its cost
// does not grow with the number of items.
Bounds span_of_items(const Buffer& view);

// How many of the view's bytes lie before that offset. Its bytes must be in ascending order.
std::size_t bytes_below(const Buffer& view, std::ptrdiff_t offset);

Layout layout_of(std::span<const Stretch> stretches);

}  // namespace troupe
