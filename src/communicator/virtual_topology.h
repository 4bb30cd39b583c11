// Virtual topologies: Cartesian grids, graphs and distributed graphs.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "engine/communicator.h"

namespace troupe {

// Ranks on a grid, in row-major order.
struct Grid {
  std::vector<int> sizes;
  std::vector<int> wraps;  // Whether each dimension is periodic.

  std::vector<int> coordinates_of(int rank) const;
  // None if that is off the edge of a dimension that does not wrap.
  std::optional<int> rank_at(std::span<const int> coordinates) const;
  std::optional<int> neighbor_of(int rank, std::size_t dimension, std::int64_t distance) const;
};

// A graph that every rank knows in full.
struct Graph {
  std::vector<int> ends;  // Where each rank's neighbours end in `edges`.
  std::vector<int> edges;

  std::span<const int> neighbors_of(int rank) const;
};

// One rank's edges of a graph.
struct DistributedGraph {
  struct Edges {
    std::vector<int> ranks;
    std::vector<int> weights;
  };
  Edges sources;
  Edges destinations;
  bool is_weighted = false;
};

using VirtualTopology = std::variant<Grid, Graph, DistributedGraph>;

// A rank's partners in a neighbourhood collective, each with the number of its block, in the order
// in which their messages must be posted.
struct Neighborhood {
  struct Neighbor {
    int rank;
    int block;
  };
  std::vector<Neighbor> sources;
  std::vector<Neighbor> destinations;
};
Neighborhood neighborhood_of(int rank, const VirtualTopology& topology);

struct Edge {
  int source;
  int destination;
  int weight;
};

// Collective. Any rank may name any edge; each gets those that touch it.
DistributedGraph distribute(Communicator& communicator, std::span<const Edge> edges,
                            bool is_weighted);

// `count` factors of `product`, largest first, as close together as can be.
std::vector<int> balanced_factors(int product, std::size_t count);

}  // namespace troupe
