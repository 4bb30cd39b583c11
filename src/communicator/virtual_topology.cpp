#include "communicator/virtual_topology.h"

#include <algorithm>

#include "communicator/sharing.h"

namespace troupe {
namespace {

std::optional<int> wrapped(std::int64_t coordinate, int size, bool wraps) {
  if (!wraps && (coordinate < 0 || coordinate >= size)) return std::nullopt;
  return static_cast<int>((coordinate % size + size) % size);
}

std::vector<Neighborhood::Neighbor> numbered(std::span<const int> ranks) {
  std::vector<Neighborhood::Neighbor> neighbors;
  for (int block = 0; const int rank : ranks) neighbors.push_back({rank, block++});
  return neighbors;
}

// For MPI_Dims_create: tries each way to write a number as non-increasing factors, and keeps the
// one whose largest and smallest differ least.
class FactorSearch {
 public:
  FactorSearch(int product, std::size_t count) : count_(count), best_(count, 1) {
    for (int divisor = 1; divisor <= product / divisor; ++divisor) {
      if (product % divisor == 0) divisors_.insert(divisors_.end(), {divisor, product / divisor});
    }
    std::ranges::sort(divisors_);
    divisors_.erase(std::unique(divisors_.begin(), divisors_.end()), divisors_.end());
    extend(product, product);
  }
  const std::vector<int>& best() const { return best_; }

 private:
  void extend(int rest, int largest) {
    if (rest == 1) return consider();
    for (const int factor : divisors_) {
      if (factor > std::min(rest, largest)) break;
      const bool could_be_better = chosen_.empty() || chosen_.front() - factor <= best_spread_;
      if (factor == 1 || rest % factor != 0 || !could_be_better || !can_reach(rest, factor))
        continue;
      chosen_.push_back(factor);
      extend(rest / factor, factor);
      chosen_.pop_back();
    }
  }

  // Whether the places that are left can make `rest` with no factor above `largest`.
  bool can_reach(int rest, int largest) const {
    std::int64_t most = 1;
    for (std::size_t place = chosen_.size(); place < count_ && most < rest; ++place)
      most *= largest;
    return most >= rest;
  }

  void consider() {
    if (chosen_.empty()) return;
    const int spread = chosen_.front() - (chosen_.size() == count_ ? chosen_.back() : 1);
    // Of two with the same spread, the one with the larger extremes has the more even middle.
    if (spread > best_spread_ || (spread == best_spread_ && chosen_.front() == best_.front()))
      return;
    best_spread_ = spread;
    best_ = chosen_;
    best_.resize(count_, 1);
  }

  std::size_t count_;
  std::vector<int> divisors_;
  std::vector<int> chosen_;
  std::vector<int> best_;
  int best_spread_ = std::numeric_limits<int>::max();
};

}  // namespace

std::vector<int> Grid::coordinates_of(int rank) const {
  std::vector<int> coordinates(sizes.size());
  for (std::size_t dimension = sizes.size(); dimension-- > 0; rank /= sizes[dimension]) {
    coordinates[dimension] = rank % sizes[dimension];
  }
  return coordinates;
}

std::optional<int> Grid::rank_at(std::span<const int> coordinates) const {
  int rank = 0;
  for (std::size_t dimension = 0; dimension < sizes.size(); ++dimension) {
    const auto coordinate =
        wrapped(coordinates[dimension], sizes[dimension], wraps[dimension] != 0);
    if (!coordinate) return std::nullopt;
    rank = rank * sizes[dimension] + *coordinate;
  }
  return rank;
}

std::optional<int> Grid::neighbor_of(int rank, std::size_t dimension, std::int64_t distance) const {
  std::vector<int> coordinates = coordinates_of(rank);
  const auto moved =
      wrapped(coordinates[dimension] + distance, sizes[dimension], wraps[dimension] != 0);
  if (!moved) return std::nullopt;
  coordinates[dimension] = *moved;
  return rank_at(coordinates);
}

std::span<const int> Graph::neighbors_of(int rank) const {
  const auto index = static_cast<std::size_t>(rank);
  return {edges.begin() + (rank == 0 ? 0 : ends[index - 1]), edges.begin() + ends[index]};
}

Neighborhood neighborhood_of(int rank, const VirtualTopology& topology) {
  if (const auto* graph = std::get_if<Graph>(&topology)) {
    return {numbered(graph->neighbors_of(rank)), numbered(graph->neighbors_of(rank))};
  }
  if (const auto* graph = std::get_if<DistributedGraph>(&topology)) {
    return {numbered(graph->sources.ranks), numbered(graph->destinations.ranks)};
  }
  const Grid& grid = std::get<Grid>(topology);
  Neighborhood neighborhood;
  for (std::size_t dimension = 0; dimension < grid.sizes.size(); ++dimension) {
    const auto add = [&](std::vector<Neighborhood::Neighbor>& neighbors, int direction) {
      const std::optional<int> neighbor = grid.neighbor_of(rank, dimension, direction);
      if (neighbor)
        neighbors.push_back({*neighbor, 2 * static_cast<int>(dimension) + (direction > 0)});
    };
    // A block sent in the negative direction arrives from the positive one. The order matters when
    // both neighbours are the same rank.
    for (const int direction : {-1, 1}) {
      add(neighborhood.destinations, direction);
      add(neighborhood.sources, -direction);
    }
  }
  return neighborhood;
}

DistributedGraph distribute(Communicator& communicator, std::span<const Edge> edges,
                            bool is_weighted) {
  using namespace collectives;
  const auto size = static_cast<std::size_t>(communicator.size());
  std::vector<std::vector<Edge>> outgoing(size);
  for (const Edge& edge : edges) {
    outgoing[static_cast<std::size_t>(edge.source)].push_back(edge);
    if (edge.destination != edge.source)
      outgoing[static_cast<std::size_t>(edge.destination)].push_back(edge);
  }
  std::vector<std::size_t> counts(size);
  std::ranges::transform(outgoing, counts.begin(), &std::vector<Edge>::size);
  const Blocks each_count = Blocks::equal(bytes_of(counts), sizeof(std::size_t));
  run_to_completion(communicator,
                    [&](const Team& team) { return alltoall(team, each_count, each_count); });

  std::vector<std::vector<Edge>> incoming(size);
  Pattern pattern;
  for (std::size_t rank = 0; rank < size; ++rank) {
    incoming[rank].resize(counts[rank]);
    if (!outgoing[rank].empty())
      pattern.sends.push_back({static_cast<int>(rank), bytes_of(outgoing[rank])});
    if (!incoming[rank].empty())
      pattern.receives.push_back({static_cast<int>(rank), bytes_of(incoming[rank])});
  }
  run_to_completion(communicator, [&](const Team& team) { return exchange(team, pattern); });

  DistributedGraph graph{.is_weighted = is_weighted};
  const auto add = [](DistributedGraph::Edges& side, int rank, int weight) {
    side.ranks.push_back(rank);
    side.weights.push_back(weight);
  };
  for (const std::vector<Edge>& from_one_rank : incoming) {
    for (const Edge& edge : from_one_rank) {
      if (edge.destination == communicator.rank()) add(graph.sources, edge.source, edge.weight);
      if (edge.source == communicator.rank())
        add(graph.destinations, edge.destination, edge.weight);
    }
  }
  return graph;
}

std::vector<int> balanced_factors(int product, std::size_t count) {
  return FactorSearch(product, count).best();
}

}  // namespace troupe
