#include "collectives/collectives.h"

#include "collectives/explain.h"
#include "collectives/messages/algorithms.h"

namespace troupe::collectives {
namespace {

[[gnu::always_inline]] inline Algorithm algorithm_for(const Team& team, Collective collective,
                                                      std::size_t bytes,
                                                      bool needs_rank_order = false) {
  return algorithm_for(team, situation_of(team, collective, bytes, needs_rank_order));
}

[[gnu::always_inline]] inline Algorithm algorithm_for(const Team& team, Collective collective,
                                                      const Blocks& all) {
  return algorithm_for(team, collective, all.bytes_of({0, team.size()}), !all.are_equal());
}

}  // namespace

Task barrier(const Team& team) {
  switch (algorithm_for(team, Collective::barrier, 0)) {
    case Algorithm::hierarchical:
      return hierarchical_barrier(team);
    case Algorithm::flat:
      return flat_allgather(team, {}, Blocks::equal({}, 0));
    default:
      return dissemination_barrier(team);
  }
}

Task broadcast(const Team& team, const Buffer& data, int root) {
  switch (algorithm_for(team, Collective::broadcast, data.size())) {
    case Algorithm::hierarchical:
      return hierarchical_broadcast(team, data, root);
    case Algorithm::flat:
      return flat_broadcast(team, data, root);
    case Algorithm::scatter_allgather:
      return scatter_allgather_broadcast(team, data, root);
    default:
      return tree_broadcast(team, data, root);
  }
}

Task reduce(const Team& team, const Buffer& input, const Buffer& output, const Reduction& reduction,
            int root) {
  switch (algorithm_for(team, Collective::reduce, input.size(), !reduction.is_commutative)) {
    case Algorithm::hierarchical:
      return hierarchical_reduce(team, input, output, reduction, root);
    case Algorithm::halving:
      return halving_reduce(team, input, output, reduction, root);
    default:
      return tree_reduce(team, input, output, reduction, root);
  }
}

Task allreduce(const Team& team, const Buffer& input, const Buffer& output,
               const Reduction& reduction) {
  switch (algorithm_for(team, Collective::allreduce, input.size(), !reduction.is_commutative)) {
    case Algorithm::hierarchical:
      return hierarchical_allreduce(team, input, output, reduction);
    case Algorithm::halving:
      return halving_allreduce(team, input, output, reduction);
    case Algorithm::flat:
      return flat_allreduce(team, input, output, reduction);
    case Algorithm::flat_shares:
      return flat_shares_allreduce(team, input, output, reduction);
    case Algorithm::ring:
      return ring_allreduce(team, input, output, reduction);
    default:
      return doubling_allreduce(team, input, output, reduction);
  }
}

Task gather(const Team& team, const Buffer& own, const Blocks& all, int root) {
  switch (algorithm_for(team, Collective::gather, all)) {
    case Algorithm::hierarchical:
      return hierarchical_gather(team, own, all, root);
    case Algorithm::tree:
      return tree_gather(team, own, all, root);
    default:
      return direct_gather(team, own, all, root);
  }
}

Task scatter(const Team& team, const Blocks& all, const Buffer& own, int root) {
  switch (algorithm_for(team, Collective::scatter, all)) {
    case Algorithm::hierarchical:
      return hierarchical_scatter(team, all, own, root);
    case Algorithm::tree:
      return tree_scatter(team, all, own, root);
    default:
      return direct_scatter(team, all, own, root);
  }
}

Task alltoall(const Team& team, const Blocks& outgoing, const Blocks& incoming) {
  const bool forwards =
      algorithm_for(team, Collective::alltoall, incoming) == Algorithm::dissemination;
  return forwards ? dissemination_alltoall(team, outgoing, incoming)
                  : direct_alltoall(team, outgoing, incoming);
}

Task reduce_scatter(const Team& team, const Blocks& input, const Buffer& output,
                    const Reduction& reduction) {
  switch (algorithm_for(team, Collective::reduce_scatter, input.bytes_of({0, team.size()}),
                        !reduction.is_commutative)) {
    case Algorithm::halving:
      return halving_reduce_scatter(team, input, output, reduction);
    case Algorithm::ring:
      return ring_reduce_scatter(team, input, output, reduction);
    default:
      return whole_reduce_scatter(team, input, output, reduction);
  }
}

Task scan(const Team& team, const Buffer& input, const Buffer& output, const Reduction& reduction,
          bool is_exclusive) {
  // There is only one algorithm, so the choice matters only to TROUPE_EXPLAIN.
  if (explains(team)) [[unlikely]]
    explain(team, situation_of(team, is_exclusive ? Collective::exclusive_scan : Collective::scan,
                               input.size()));
  return prefix_doubling_scan(team, input, output, reduction, is_exclusive);
}

Task allgather(const Team& team, const Buffer& own, const Blocks& all) {
  switch (algorithm_for(team, Collective::allgather, all)) {
    case Algorithm::hierarchical:
      return hierarchical_allgather(team, own, all);
    case Algorithm::flat:
      return flat_allgather(team, own, all);
    case Algorithm::dissemination:
      return dissemination_allgather(team, own, all);
    default:
      return ring_allgather(team, own, all);
  }
}

}  // namespace troupe::collectives
