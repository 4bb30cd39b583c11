// TROUPE_ALGORITHMS, by which a site overrides `choose`.
#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "collectives/choose.h"

namespace troupe::collectives {

class ForcedAlgorithms {
 public:
  // Rules such as "allreduce:64K-1M@network=ring", between commas. Throws if one makes no sense.
  explicit ForcedAlgorithms(std::string_view text);

  // That of the first rule which covers the situation, and whose algorithm can run in it.
  std::optional<Algorithm> find(const Situation& situation) const;
  bool needs_areas() const;

 private:
  struct Rule {
    Collective collective{};
    Algorithm algorithm{};
    std::size_t least = 0;
    std::size_t most = std::numeric_limits<std::size_t>::max();
    std::optional<bool> spans_nodes;
  };

  static Rule parse(std::string_view text);

  std::vector<Rule> rules_;
};

// As the setting spells it.
std::string key_of(Collective collective);
// Whether it is one of that collective's algorithms, and can be forced.
bool can_force(Algorithm algorithm, Collective collective);

}  // namespace troupe::collectives
