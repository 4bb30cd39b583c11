// A layout as plain numbers, for another process: a window's target, or a message's receiver.
//
// It keeps the layout's tree, so its size follows the datatype's definition and not the number of
// items. A million records take no more to describe than two.
#pragma once

#include <span>
#include <vector>

#include "data/stretches.h"

namespace troupe {

// One Layout::Piece. A description lists each layout's pieces after those of the layouts in it.
struct DescribedPiece {
  Stretch items;
  std::uint32_t inner = 0;  // The items' layout, counting from 1, or 0 if they are plain runs.
  std::uint32_t ends_layout = 0;
};

// The rest of a view, which is all that a contiguous one needs.
struct Placement {
  std::ptrdiff_t offset = 0;
  std::size_t bytes = 0;
  std::ptrdiff_t item_stride = 0;
};

// These two take a view that begins at the start of an item, and whose addresses are offsets.
Placement placement_of(const Buffer& view);
std::vector<DescribedPiece> describe(const Buffer& view);

// Of a whole layout that is not empty. It is made once, by a thread that has the layout to itself,
// and lasts as long as the layout.
const std::vector<DescribedPiece>& kept_description_of(const Layout& layout);

class DescribedView {
 public:
  DescribedView(Placement placement, std::span<const DescribedPiece> description);

  // With its offsets counted from `base`. The result must not outlive this object.
  Buffer at(const std::byte* base) const;

 private:
  Placement placement_;
  std::shared_ptr<const Layout> layout_;  // Null if the view is contiguous.
};

}  // namespace troupe
