#include "collectives/choose.h"

#include <array>

namespace troupe::collectives {

std::string_view name_of(Collective collective) {
  constexpr std::array names{"barrier",   "broadcast",      "reduce",
                             "allreduce", "gather",         "scatter",
                             "allgather", "alltoall",       "reduce-scatter",
                             "scan",      "exclusive scan", "neighbourhood collective"};
  static_assert(names.size() == collective_count);
  return names.at(static_cast<std::size_t>(collective));
}

AlgorithmFacts facts_of(Algorithm algorithm) {
  using enum Collective;
  switch (algorithm) {
    case Algorithm::shared:
      return {"shared area",
              "shared",
              {barrier, broadcast, reduce, allreduce, gather, scatter, allgather, alltoall,
               reduce_scatter, scan, exclusive_scan},
              "Each rank of a node posts its data once in an area that all share, a piece at a "
              "time, and "
              "the others copy or reduce it from there.",
              "L + 2 n/b; in a reduce or allreduce, L + p n/b; in a scan, log p (L + n/b)"};
    case Algorithm::sliced:
      return {"shared area, in slices",
              "sliced",
              {reduce, allreduce},
              "Each rank of a node reduces one slice of all that is posted, and posts the result.",
              "2 L + 3 n/b"};
    case Algorithm::direct:
      return {"direct",
              "direct",
              {gather, scatter, alltoall},
              "Every block goes straight to the rank that wants it, all at once.",
              "(p - 1) o + n/b"};
    case Algorithm::tree:
      return {"binomial tree",
              "tree",
              {broadcast, reduce, gather, scatter},
              "The number of ranks that have, or have given, the data doubles in each step.",
              "log p (L + n/b); in a gather or scatter, log p L + n/b"};
    case Algorithm::dissemination:
      return {"dissemination",
              "dissemination",
              {barrier, allgather, alltoall},
              "In step k each rank passes what it has to the rank 2^k away (Bruck's algorithms).",
              "log p L + n/b; in an alltoall, log p (L + n/2b)"};
    case Algorithm::doubling:
      return {
          "recursive doubling",
          "doubling",
          {barrier, allreduce, allgather},
          "Partners exchange all that they have, and reduce or keep it, across one dimension of a "
          "hypercube after another.",
          "log p (L + n/b); in an allgather, log p L + n/b"};
    case Algorithm::halving:
      return {"recursive halving",
              "halving",
              {reduce, allreduce, reduce_scatter},
              "Partners each reduce half of what they hold, and the finished shares are then "
              "gathered (Rabenseifner's algorithm).",
              "2 log p L + 2 n/b; half that in a reduce-scatter"};
    case Algorithm::ring:
      return {"ring",
              "ring",
              {allreduce, allgather, reduce_scatter},
              "Each rank passes to its right the block that it last received from its left.",
              "(p - 1) L + n/b; twice that in an allreduce"};
    case Algorithm::scatter_allgather:
      return {"scatter then allgather",
              "scatter_allgather",
              {broadcast},
              "The root scatters the data down a tree, and all ranks gather the shares (van de "
              "Geijn's algorithm).",
              "2 log p L + 2 n/b"};
    case Algorithm::hierarchical:
      return {"hierarchical",
              "hierarchical",
              {barrier, broadcast, reduce, allreduce, gather, scatter, allgather},
              "A collective within each node, package, NUMA node or shared cache, one between "
              "their leaders, "
              "and one within each again. Each chooses its own algorithm.",
              "The sum of the three"};
    case Algorithm::lanes:
      return {
          "lanes",
          "lanes",
          {broadcast, reduce, allreduce, allgather, reduce_scatter, scan, exclusive_scan},
          "Each node cuts the data into shares among its ranks. The ranks that hold the same share "
          "run a collective between the nodes, while the nodes cut the next segment and join the "
          "last.",
          "That between the nodes on one share, with every rank sending"};
    case Algorithm::node_pairs:
      return {"node pairs",
              "node_pairs",
              {alltoall},
              "All blocks between two nodes go as one message. A node's ranks share out the other "
              "nodes, "
              "and exchange blocks among themselves before and after.",
              "L + n/b, and two alltoalls within the node"};
    case Algorithm::whole:
      return {"allreduce of the whole",
              "whole",
              {reduce_scatter},
              "Each rank keeps its own block of an allreduce.",
              "That of the allreduce"};
    case Algorithm::prefix_doubling:
      return {"prefix doubling",
              "doubling",
              {scan, exclusive_scan},
              "In step k each rank combines the partial result of the rank 2^k below with its own "
              "(Hillis and Steele's scan).",
              "log p (L + n/b)"};
    case Algorithm::through_leaders:
      return {"through leaders",
              "",
              {},
              "Each group of an intercommunicator runs an ordinary collective, and its rank 0 "
              "exchanges the data with the other group.",
              "The groups' own collectives, and L + n/b"};
    case Algorithm::nccl:
      return {
          "NCCL",
          "",
          {},
          "The ranks vote on whether all their buffers suit NCCL. If so it carries the call; if "
          "not, the data is staged and the host's algorithm runs.",
          "log p L for the vote, and NCCL's own"};
  }
  __builtin_unreachable();
}

}  // namespace troupe::collectives
