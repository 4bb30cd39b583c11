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
  // Returns false if none begins there.
  bool remove(std::ptrdiff_t start);
  // The first run that is not wholly within them, if any.
  std::optional<Bounds> find_stray(std::span<const Stretch> stretches) const;

 private:
  bool cover(Bounds range) const;

  std::multimap<std::ptrdiff_t, std::ptrdiff_t> ends_;  // By their starts. They may overlap.
};

// For an access that the target has found to be outside its regions.
[[noreturn]] void refuse_stray(int target, Bounds range);

}  // namespace troupe::window
