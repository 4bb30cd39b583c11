#include "collectives/choose.h"

#include <array>

namespace troupe::collectives {

std::string_view name_of(Collective collective) {
  constexpr std::array names{"barrier", "broadcast", "reduce",   "allreduce",     "gather",
                             "scatter", "allgather", "alltoall", "reduce-scatter"};
  return names.at(static_cast<std::size_t>(collective));
}

std::string_view name_of(Algorithm algorithm) {
  constexpr std::array names{"direct",
                             "flat",
                             "flat, in shares",
                             "binomial tree",
                             "dissemination",
                             "recursive doubling",
                             "recursive halving",
                             "ring",
                             "scatter then allgather",
                             "hierarchical",
                             "allreduce of the whole"};
  return names.at(static_cast<std::size_t>(algorithm));
}

}  // namespace troupe::collectives
