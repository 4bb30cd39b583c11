#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "topology/place.h"

namespace troupe::collectives {

enum class Collective : std::uint8_t {
  barrier,
  broadcast,
  reduce,
  allreduce,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce_scatter,
};

enum class Algorithm : std::uint8_t {
  direct,
  tree,
  dissemination,
  doubling,
  halving,
  ring,
  scatter_allgather,
  hierarchical,
  whole,
};

std::string_view name_of(Collective collective);
std::string_view name_of(Algorithm algorithm);

// Only what every rank agrees on, or ranks would run different algorithms and never meet.
struct Situation {
  Collective collective{};
  std::size_t bytes = 0;  // Of all the blocks together, where there are blocks.
  int ranks = 1;
  bool spans_nodes = false;
  std::optional<Level> divided_at;
  // Operands may not be regrouped, or blocks are unequal: either way, ranks keep their order.
  bool needs_rank_order = false;
};

struct Choice {
  Algorithm algorithm;
  std::string_view reason;
};

Choice choose(const Situation& situation);

}  // namespace troupe::collectives
