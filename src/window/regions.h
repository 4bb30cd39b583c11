// Which addresses of a window an RMA operation may touch. See MPI_Win_attach.
#pragma once

#include <map>
#include <optional>

#include "data/datatype.h"
#include "data/stretches.h"

namespace troupe::window {

// The memory that a member has exposed, as offsets from its base.
class Regions {
 public:
  void add(Bounds region) { ends_.emplace(region.lower, region.upper); }
  // Returns false if no region begins there.
  bool remove(std::ptrdiff_t start);
  // The first run of bytes that is not wholly within the regions, if any. The view begins at
  // the start of an item, and its addresses are offsets.
  std::optional<Bounds> find_unattached(const Buffer& view) const;

 private:
  bool cover(Bounds range) const;

  std::multimap<std::ptrdiff_t, std::ptrdiff_t> ends_;  // By their starts. They may overlap.
};

// Throws MPI_ERR_RMA_RANGE for an access outside the target's regions.
[[noreturn]] void refuse_unattached(int target, Bounds range);

}  // namespace troupe::window
