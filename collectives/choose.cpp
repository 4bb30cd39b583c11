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
  switch (algorithm) {
    case Algorithm::direct:
      return {"direct", "Every block goes straight to the rank that wants it, all at once.",
              "(p - 1) o + n/b"};
    case Algorithm::flat:
      return {
          "flat",
          "Each rank of a node sends to all the others at once. Data for several ranks is "
          "copied into shared memory only once. In an allreduce, every rank reduces all inputs.",
          "L + (p - 1) o + n/b; in an allreduce, (p - 1) n/b"};
    case Algorithm::flat_shares:
      return {"flat, in shares",
              "Each rank of a node reduces one share of the data and sends it to all the others, "
              "in pieces that fit its cache.",
              "2 (L + (p - 1) o + n/b)"};
    case Algorithm::tree:
      return {"binomial tree",
              "The number of ranks that have, or have given, the data doubles in each step.",
              "log p (L + n/b); in a gather or scatter, log p L + n/b"};
    case Algorithm::dissemination:
      return {"dissemination",
              "In step k each rank passes what it has to the rank 2^k away (Bruck's algorithms).",
              "log p L + n/b; in an alltoall, log p (L + n/2b)"};
    case Algorithm::doubling:
      return {"recursive doubling",
              "Partners exchange and reduce whole partial results, across one dimension of a "
              "hypercube after another.",
              "log p (L + n/b)"};
    case Algorithm::halving:
      return {"recursive halving",
              "Partners each reduce half of what they hold, and the finished shares are then "
              "gathered (Rabenseifner's algorithm).",
              "2 log p L + 2 n/b; half that in a reduce-scatter"};
    case Algorithm::ring:
      return {"ring",
              "Each rank passes to its right the block that it last received from its left.",
              "(p - 1) L + n/b; twice that in an allreduce"};
    case Algorithm::scatter_allgather:
      return {"scatter then allgather",
              "The root scatters the data down a tree, and all ranks gather the shares (van de "
              "Geijn's algorithm).",
              "2 log p L + 2 n/b"};
    case Algorithm::hierarchical:
      return {"hierarchical",
              "A collective within each node, package or shared cache, one between their leaders, "
              "and one within each again. Each chooses its own algorithm.",
              "The sum of the three"};
    case Algorithm::whole:
      return {"allreduce of the whole", "Each rank keeps its own block of an allreduce.",
              "That of the allreduce"};
    case Algorithm::prefix_doubling:
      return {"prefix doubling",
              "In step k each rank combines the partial result of the rank 2^k below with its own "
              "(Hillis and Steele's scan).",
              "log p (L + n/b)"};
    case Algorithm::through_leaders:
      return {"through leaders",
              "Each group of an intercommunicator runs an ordinary collective, and its rank 0 "
              "exchanges the data with the other group.",
              "The groups' own collectives, and L + n/b"};
    case Algorithm::nccl:
      return {
          "NCCL",
          "The ranks vote on whether all their buffers suit NCCL. If so it carries the call; if "
          "not, the data is staged and the host's algorithm runs.",
          "log p L for the vote, and NCCL's own"};
  }
  __builtin_unreachable();
}

}  // namespace troupe::collectives
