// Cartesian, graph and distributed-graph topologies. Ranks are never reordered.
#include <fmt/format.h>

#include <numeric>

#include "communicator/constructors.h"
#include "mpi/entry.h"
#include "mpi/new_communicator.h"

namespace troupe::mpi {
namespace {

template <typename Shape>
const Shape& topology_of(const UserCommunicator& communicator, const char* maker) {
  const auto* shape = std::get_if<Shape>(communicator.topology.get());
  if (shape == nullptr)
    fail(ErrorClass::topology, "the communicator lacks this kind of topology; make it with {}",
         maker);
  return *shape;
}

const Grid& to_grid(Call& call, MPI_Comm comm) {
  return topology_of<Grid>(call.communicator(comm), "MPI_Cart_create");
}
const Graph& to_graph(Call& call, MPI_Comm comm) {
  return topology_of<Graph>(call.communicator(comm), "MPI_Graph_create");
}
const DistributedGraph& to_distributed_graph(Call& call, MPI_Comm comm) {
  return topology_of<DistributedGraph>(call.communicator(comm), "MPI_Dist_graph_create");
}

std::vector<int> to_vector(const int* values, int count, const char* noun) {
  if (count < 0)
    fail(ErrorClass::argument, "the number of {} is {}, but must be 0 or more", noun, count);
  const auto checked = to_array(values, count, noun);
  return {checked.begin(), checked.end()};
}

std::vector<int> to_ranks(const int* values, int count, const Group& group, const char* noun) {
  std::vector<int> ranks = to_vector(values, count, noun);
  for (const int rank : ranks) to_rank(rank, group, "rank of a neighbour");
  return ranks;
}

// The first `count` ranks get a communicator of that shape.
void give_shaped(UserCommunicator& parent, int count, VirtualTopology shape, MPI_Comm* handle) {
  const NewCommunicator created(handle);
  const auto& peers = parent.group().peers();
  const auto members =
      count == parent.size()
          ? parent.shared_group()
          : std::make_shared<const Group>(std::vector(peers.begin(), peers.begin() + count));
  if (UserCommunicator* child = created.give(parent, create(parent, members))) {
    child->topology = std::make_shared<const VirtualTopology>(std::move(shape));
  }
}

int to_node_count(std::int64_t count, const Communicator& parent) {
  if (count < 0)
    fail(ErrorClass::argument, "the number of nodes is {}, but must be 0 or more", count);
  if (count > parent.size()) {
    fail(ErrorClass::argument, "the topology needs {} ranks, but the communicator has {}", count,
         parent.size());
  }
  return static_cast<int>(count);
}

int count_nodes(std::span<const int> sizes, const Communicator& parent) {
  std::int64_t count = 1;
  for (const int size : sizes) {
    if (size < 0) fail(ErrorClass::dimensions, "a dimension is {}, but must be 0 or more", size);
    count = to_node_count(count * size, parent);
  }
  return static_cast<int>(count);
}

void create_grid(Call& call, MPI_Comm comm, int dimensions, const int* sizes, const int* wraps,
                 int /*reorder*/, MPI_Comm* handle) {
  UserCommunicator& parent = call.intracommunicator(comm);
  call.begin_collective(parent, true);
  Grid grid{to_vector(sizes, dimensions, "dimensions"), to_vector(wraps, dimensions, "periods")};
  for (int& flag : grid.wraps) flag = flag != 0;
  const int count = count_nodes(grid.sizes, parent);
  give_shaped(parent, count, std::move(grid), handle);
}

void map_graph(Call& call, MPI_Comm comm, int count, const int* /*ends*/, const int* /*edges*/,
               int* rank) {
  const Communicator& parent = call.intracommunicator(comm);
  output(rank, "rank") =
      parent.rank() < to_node_count(count, parent) ? parent.rank() : MPI_UNDEFINED;
}

void map_grid(Call& call, MPI_Comm comm, int dimensions, const int* sizes, const int* /*wraps*/,
              int* rank) {
  map_graph(call, comm,
            count_nodes(to_vector(sizes, dimensions, "dimensions"), call.communicator(comm)),
            nullptr, nullptr, rank);
}

void count_dimensions(Call& call, MPI_Comm comm, int* count) {
  output(count, "count") = static_cast<int>(to_grid(call, comm).sizes.size());
}

void coordinates_of(Call& call, MPI_Comm comm, int rank, int room, int* coordinates) {
  const Grid& grid = to_grid(call, comm);
  write_array(grid.coordinates_of(to_rank(rank, call.communicator(comm).group())), coordinates,
              room, "coordinates");
}

void get_grid(Call& call, MPI_Comm comm, int room, int* sizes, int* wraps, int* coordinates) {
  const Grid& grid = to_grid(call, comm);
  write_array(grid.sizes, sizes, room, "dimensions");
  write_array(grid.wraps, wraps, room, "periods");
  coordinates_of(call, comm, call.communicator(comm).rank(), room, coordinates);
}

void rank_at(Call& call, MPI_Comm comm, const int* coordinates, int* rank) {
  const Grid& grid = to_grid(call, comm);
  const auto point = to_array(coordinates, std::ssize(grid.sizes), "coordinates");
  const std::optional<int> found = grid.rank_at(point);
  if (!found)
    fail(ErrorClass::argument,
         "({}) is outside the grid of {}, in a dimension that is not periodic",
         fmt::to_string(fmt::join(point, ", ")), fmt::to_string(fmt::join(grid.sizes, " x ")));
  output(rank, "rank") = *found;
}

void shift(Call& call, MPI_Comm comm, int direction, int distance, int* source, int* destination) {
  const Grid& grid = to_grid(call, comm);
  const auto dimension = static_cast<std::size_t>(
      to_index(direction, grid.sizes.size(), ErrorClass::argument, "direction"));
  const int rank = call.communicator(comm).rank();
  output(source, "source") =
      grid.neighbor_of(rank, dimension, -std::int64_t{distance}).value_or(MPI_PROC_NULL);
  output(destination, "destination") =
      grid.neighbor_of(rank, dimension, distance).value_or(MPI_PROC_NULL);
}

void slice_grid(Call& call, MPI_Comm comm, const int* keeps, MPI_Comm* handle) {
  const Grid& grid = to_grid(call, comm);
  UserCommunicator& parent = call.communicator(comm);
  call.begin_collective(parent, true);
  const NewCommunicator created(handle);
  const auto is_kept = to_array(keeps, std::ssize(grid.sizes), "flags");
  std::vector<int> corner = grid.coordinates_of(parent.rank());
  Grid slice;
  for (std::size_t dimension = 0; dimension < is_kept.size(); ++dimension) {
    if (is_kept[dimension] == 0) continue;
    corner[dimension] = 0;
    slice.sizes.push_back(grid.sizes[dimension]);
    slice.wraps.push_back(grid.wraps[dimension]);
  }
  created.give(parent, split(parent, grid.rank_at(corner), 0))->topology =
      std::make_shared<const VirtualTopology>(std::move(slice));
}

void fill_dimensions(Call& /*call*/, int count, int dimensions, int* array) {
  if (count < 1 || dimensions < 0)
    fail(ErrorClass::dimensions,
         "there are {} nodes and {} dimensions, but there must be at least 1 and 0", count,
         dimensions);
  const auto sizes = to_array(array, dimensions, "dimensions");
  const auto free_count = static_cast<std::size_t>(std::ranges::count(sizes, 0));
  int rest = count;
  for (const int size : sizes)
    rest = size == 0 ? rest : (size > 0 && rest % size == 0 ? rest / size : 0);
  if (rest == 0 || (free_count == 0 && rest != 1)) {
    fail(ErrorClass::dimensions,
         "the dimensions ({}) cannot make {} nodes; each must be 0 or a divisor",
         fmt::to_string(fmt::join(sizes, ", ")), count);
  }
  const std::vector<int> factors = balanced_factors(rest, free_count);
  for (auto factor = factors.begin(); int& size : sizes) size = size == 0 ? *factor++ : size;
}

void create_graph(Call& call, MPI_Comm comm, int count, const int* ends, const int* edges,
                  int /*reorder*/, MPI_Comm* handle) {
  UserCommunicator& parent = call.intracommunicator(comm);
  call.begin_collective(parent, true);
  Graph graph{.ends = to_vector(ends, to_node_count(count, parent), "indices")};
  if (!std::ranges::is_sorted(graph.ends) || (count > 0 && graph.ends[0] < 0)) {
    fail(ErrorClass::argument,
         "the indices fall, but must be running totals of the nodes' degrees");
  }
  graph.edges = to_vector(edges, count == 0 ? 0 : graph.ends.back(), "edges");
  for (const int node : graph.edges)
    to_index(node, graph.ends.size(), ErrorClass::topology, "end of an edge");
  give_shaped(parent, count, std::move(graph), handle);
}

void measure_graph(Call& call, MPI_Comm comm, int* nodes, int* edges) {
  const Graph& graph = to_graph(call, comm);
  output(nodes, "count") = static_cast<int>(graph.ends.size());
  output(edges, "count") = static_cast<int>(graph.edges.size());
}

void get_graph(Call& call, MPI_Comm comm, int room_for_ends, int room_for_edges, int* ends,
               int* edges) {
  const Graph& graph = to_graph(call, comm);
  write_array(graph.ends, ends, room_for_ends, "indices");
  write_array(graph.edges, edges, room_for_edges, "edges");
}

std::span<const int> neighbors_of(Call& call, MPI_Comm comm, int rank) {
  return to_graph(call, comm).neighbors_of(to_rank(rank, to_communicator(comm).group()));
}

void count_neighbors(Call& call, MPI_Comm comm, int rank, int* count) {
  output(count, "count") = static_cast<int>(neighbors_of(call, comm, rank).size());
}

void get_neighbors(Call& call, MPI_Comm comm, int rank, int room, int* neighbors) {
  write_array(neighbors_of(call, comm, rank), neighbors, room, "neighbours");
}

std::vector<int> to_weights(const int* weights, int count) {
  if (weights == MPI_UNWEIGHTED) return std::vector(to_count(count), 1);
  return to_vector(weights == MPI_WEIGHTS_EMPTY ? nullptr : weights, count, "weights");
}

void create_adjacent(Call& call, MPI_Comm comm, int in_count, const int* sources,
                     const int* in_weights, int out_count, const int* destinations,
                     const int* out_weights, MPI_Info /*info*/, int /*reorder*/, MPI_Comm* handle) {
  UserCommunicator& parent = call.intracommunicator(comm);
  call.begin_collective(parent, true);
  DistributedGraph graph{
      {to_ranks(sources, in_count, parent.group(), "sources"), to_weights(in_weights, in_count)},
      {to_ranks(destinations, out_count, parent.group(), "destinations"),
       to_weights(out_weights, out_count)},
      in_weights != MPI_UNWEIGHTED};
  give_shaped(parent, parent.size(), std::move(graph), handle);
}

void create_distributed(Call& call, MPI_Comm comm, int count, const int* sources,
                        const int* degrees, const int* destinations, const int* weights,
                        MPI_Info /*info*/, int /*reorder*/, MPI_Comm* handle) {
  UserCommunicator& parent = call.intracommunicator(comm);
  call.begin_collective(parent, true);
  const std::vector<int> from = to_ranks(sources, count, parent.group(), "sources");
  const std::vector<int> each = to_vector(degrees, count, "degrees");
  const int total = std::accumulate(each.begin(), each.end(), 0, [](int sum, int degree) {
    return sum + static_cast<int>(to_count(degree, "degree"));
  });
  const std::vector<int> to = to_ranks(destinations, total, parent.group(), "destinations");
  const std::vector<int> costs = to_weights(weights, total);
  std::vector<Edge> edges;
  for (std::size_t source = 0; source < from.size(); ++source) {
    for (int edge = 0; edge < each[source]; ++edge)
      edges.push_back({from[source], to[edges.size()], costs[edges.size()]});
  }
  give_shaped(parent, parent.size(), distribute(parent, edges, weights != MPI_UNWEIGHTED), handle);
}

void count_edges(Call& call, MPI_Comm comm, int* in_count, int* out_count, int* is_weighted) {
  const DistributedGraph& graph = to_distributed_graph(call, comm);
  output(in_count, "count") = static_cast<int>(graph.sources.ranks.size());
  output(out_count, "count") = static_cast<int>(graph.destinations.ranks.size());
  output(is_weighted, "flag") = graph.is_weighted;
}

void get_edges(Call& call, MPI_Comm comm, int in_room, int* sources, int* in_weights, int out_room,
               int* destinations, int* out_weights) {
  const DistributedGraph& graph = to_distributed_graph(call, comm);
  const auto write = [&](const DistributedGraph::Edges& edges, int room, int* ranks, int* weights) {
    write_array(edges.ranks, ranks, room, "ranks");
    if (graph.is_weighted && weights != MPI_UNWEIGHTED)
      write_array(edges.weights, weights, room, "weights");
  };
  write(graph.sources, in_room, sources, in_weights);
  write(graph.destinations, out_room, destinations, out_weights);
}

void kind_of_topology(Call& call, MPI_Comm comm, int* kind) {
  constexpr std::array<int, 3> kinds{MPI_CART, MPI_GRAPH, MPI_DIST_GRAPH};
  const auto& topology = call.communicator(comm).topology;
  output(kind, "result") = topology ? kinds.at(topology->index()) : MPI_UNDEFINED;
}

}  // namespace

TROUPE_ENTRY(MPI_Topo_test, 2, kind_of_topology);
TROUPE_ENTRY(MPI_Dims_create, 3, fill_dimensions);
TROUPE_ENTRY(MPI_Cart_create, 6, create_grid);
TROUPE_ENTRY(MPI_Cart_map, 5, map_grid);
TROUPE_ENTRY(MPI_Cartdim_get, 2, count_dimensions);
TROUPE_ENTRY(MPI_Cart_get, 5, get_grid);
TROUPE_ENTRY(MPI_Cart_coords, 4, coordinates_of);
TROUPE_ENTRY(MPI_Cart_rank, 3, rank_at);
TROUPE_ENTRY(MPI_Cart_shift, 5, shift);
TROUPE_ENTRY(MPI_Cart_sub, 3, slice_grid);
TROUPE_ENTRY(MPI_Graph_create, 6, create_graph);
TROUPE_ENTRY(MPI_Graph_map, 5, map_graph);
TROUPE_ENTRY(MPI_Graphdims_get, 3, measure_graph);
TROUPE_ENTRY(MPI_Graph_get, 5, get_graph);
TROUPE_ENTRY(MPI_Graph_neighbors_count, 3, count_neighbors);
TROUPE_ENTRY(MPI_Graph_neighbors, 4, get_neighbors);
TROUPE_ENTRY(MPI_Dist_graph_create, 9, create_distributed);
TROUPE_ENTRY(MPI_Dist_graph_create_adjacent, 10, create_adjacent);
TROUPE_ENTRY(MPI_Dist_graph_neighbors_count, 4, count_edges);
TROUPE_ENTRY(MPI_Dist_graph_neighbors, 7, get_edges);

}  // namespace troupe::mpi
