#include "window/regions.h"

#include <algorithm>

#include "base/error.h"

namespace troupe::window {

bool Regions::remove(std::ptrdiff_t start) {
  const auto found = ends_.find(start);
  if (found == ends_.end()) return false;
  ends_.erase(found);
  return true;
}

bool Regions::cover(Bounds range) const {
  while (range.lower < range.upper) {
    const auto holder =
        std::find_if(std::reverse_iterator(ends_.upper_bound(range.lower)), ends_.rend(),
                     [&](const auto& region) { return region.second > range.lower; });
    if (holder == ends_.rend()) return false;
    range.lower = holder->second;
  }
  return true;
}

std::optional<Bounds> Regions::find_unattached(const Buffer& view) const {
  if (cover(span_of_items(view))) return std::nullopt;
  // The gaps need not be attached.
  std::optional<Bounds> unattached;
  for_each_stretch(view, [&](const Stretch& each) {
    if (unattached || cover(each.span())) return;
    for (std::size_t run = 0; run < each.count && !unattached; ++run) {
      const Bounds range{each.offset_of(run), each.end_of(run)};
      if (!cover(range)) unattached = range;
    }
  });
  return unattached;
}

void refuse_unattached(int target, Bounds range) {
  fail(ErrorClass::rma_range,
       "an access to addresses {:#x} to {:#x} of rank {} was not made, because that memory is not "
       "attached to the window; call MPI_Win_attach there first",
       range.lower, range.upper - 1, target);
}

}  // namespace troupe::window
