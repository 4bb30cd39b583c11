#include "collectives/collectives.h"

#include "collectives/explain.h"
#include "collectives/messages/algorithms.h"
#include "collectives/node/algorithms.h"

namespace troupe::collectives {
namespace {

[[gnu::always_inline]] inline Algorithm algorithm_for(const Team& team, Collective collective,
                                                      std::size_t bytes, const auto&... reduction) {
  return algorithm_for(team, [&] { return situation_of(team, collective, bytes, reduction...); });
}

[[gnu::always_inline]] inline Algorithm algorithm_for(const Team& team, Collective collective,
                                                      const Blocks& all) {
  return algorithm_for(team, [&] {
    Situation situation = situation_of(team, collective, all.offset_of(team.size()));
    situation.needs_rank_order = !all.are_equal(team.size());
    return situation;
  });
}

}  // namespace

[[gnu::flatten]] Task barrier(const Team& team) {
  switch (algorithm_for(team, Collective::barrier, 0)) {
    case Algorithm::hierarchical:
      return hierarchical_barrier(team);
    case Algorithm::shared:
      return shared_barrier(team);
    case Algorithm::doubling:
      return doubling_barrier(team);
    default:
      return dissemination_barrier(team);
  }
}

[[gnu::flatten]] Task broadcast(const Team& team, const Buffer& data, int root) {
  switch (algorithm_for(team, Collective::broadcast, data.size())) {
    case Algorithm::hierarchical:
      return hierarchical_broadcast(team, data, root);
    case Algorithm::shared:
      return shared_broadcast(team, data, root);
    case Algorithm::lanes:
      return lanes_broadcast(team, data, root);
    case Algorithm::scatter_allgather:
      return scatter_allgather_broadcast(team, data, root);
    default:
      return tree_broadcast(team, data, root);
  }
}

[[gnu::flatten]] Task reduce(const Team& team, const Buffer& input, const Buffer& output,
                             const Reduction& reduction, int root) {
  switch (algorithm_for(team, Collective::reduce, input.size(), reduction)) {
    case Algorithm::shared:
      return shared_reduce(team, input, output, reduction, root);
    case Algorithm::sliced:
      return sliced_reduce(team, input, output, reduction, root);
    case Algorithm::lanes:
      return lanes_reduce(team, input, output, reduction, root);
    case Algorithm::hierarchical:
      return hierarchical_reduce(team, input, output, reduction, root);
    case Algorithm::halving:
      return halving_reduce(team, input, output, reduction, root);
    default:
      return tree_reduce(team, input, output, reduction, root);
  }
}

[[gnu::flatten]] Task allreduce(const Team& team, const Buffer& input, const Buffer& output,
                                const Reduction& reduction) {
  switch (algorithm_for(team, Collective::allreduce, input.size(), reduction)) {
    case Algorithm::shared:
      return shared_allreduce(team, input, output, reduction);
    case Algorithm::sliced:
      return sliced_allreduce(team, input, output, reduction);
    case Algorithm::lanes:
      return lanes_allreduce(team, input, output, reduction);
    case Algorithm::hierarchical:
      return hierarchical_allreduce(team, input, output, reduction);
    case Algorithm::halving:
      return halving_allreduce(team, input, output, reduction);
    case Algorithm::ring:
      return ring_allreduce(team, input, output, reduction);
    default:
      return doubling_allreduce(team, input, output, reduction);
  }
}

[[gnu::flatten]] Task gather(const Team& team, const Buffer& own, const Blocks& all, int root) {
  switch (algorithm_for(team, Collective::gather, all)) {
    case Algorithm::shared:
      return shared_gather(team, own, all, root);
    case Algorithm::hierarchical:
      return hierarchical_gather(team, own, all, root);
    case Algorithm::tree:
      return tree_gather(team, own, all, root);
    default:
      return direct_gather(team, own, all, root);
  }
}

[[gnu::flatten]] Task scatter(const Team& team, const Blocks& all, const Buffer& own, int root) {
  switch (algorithm_for(team, Collective::scatter, all)) {
    case Algorithm::shared:
      return shared_scatter(team, all, own, root);
    case Algorithm::hierarchical:
      return hierarchical_scatter(team, all, own, root);
    case Algorithm::tree:
      return tree_scatter(team, all, own, root);
    default:
      return direct_scatter(team, all, own, root);
  }
}

[[gnu::flatten]] Task alltoall(const Team& team, const Blocks& outgoing, const Blocks& incoming) {
  switch (algorithm_for(team, Collective::alltoall, incoming)) {
    case Algorithm::shared:
      return shared_alltoall(team, outgoing, incoming);
    case Algorithm::node_pairs:
      return node_pairs_alltoall(team, outgoing, incoming);
    case Algorithm::dissemination:
      return dissemination_alltoall(team, outgoing, incoming);
    default:
      return direct_alltoall(team, outgoing, incoming);
  }
}

[[gnu::flatten]] Task exchange_pairwise(const Team& team, Collective collective,
                                        const Pattern& pattern) {
  Situation situation = situation_of(team, collective, 0);
  situation.is_pairwise = true;
  if (algorithm_for(team, [&] { return situation; }) == Algorithm::shared)
    return shared_exchange(team, pattern);
  // Each rank of an alltoall begins with itself, so that they do not all send to rank 0 first.
  return exchange(team, pattern,
                  collective == Collective::alltoall ? static_cast<std::size_t>(team.rank()) : 0);
}

[[gnu::flatten]] Task reduce_scatter(const Team& team, const Blocks& input, const Buffer& output,
                                     const Reduction& reduction) {
  switch (
      algorithm_for(team, Collective::reduce_scatter, input.offset_of(team.size()), reduction)) {
    case Algorithm::shared:
      return shared_reduce_scatter(team, input, output, reduction);
    case Algorithm::lanes:
      return lanes_reduce_scatter(team, input, output, reduction);
    case Algorithm::halving:
      return halving_reduce_scatter(team, input, output, reduction);
    case Algorithm::ring:
      return ring_reduce_scatter(team, input, output, reduction);
    default:
      return whole_reduce_scatter(team, input, output, reduction);
  }
}

[[gnu::flatten]] Task scan(const Team& team, const Buffer& input, const Buffer& output,
                           const Reduction& reduction, bool is_exclusive) {
  const Collective which = is_exclusive ? Collective::exclusive_scan : Collective::scan;
  switch (algorithm_for(team, which, input.size(), reduction)) {
    case Algorithm::shared:
      return shared_scan(team, input, output, reduction, is_exclusive);
    case Algorithm::lanes:
      return lanes_scan(team, input, output, reduction, is_exclusive);
    default:
      return prefix_doubling_scan(team, input, output, reduction, is_exclusive);
  }
}

[[gnu::flatten]] Task allgather(const Team& team, const Buffer& own, const Blocks& all) {
  switch (algorithm_for(team, Collective::allgather, all)) {
    case Algorithm::hierarchical:
      return hierarchical_allgather(team, own, all);
    case Algorithm::shared:
      return shared_allgather(team, own, all);
    case Algorithm::lanes:
      return lanes_allgather(team, own, all);
    case Algorithm::doubling:
      return doubling_allgather(team, own, all);
    case Algorithm::dissemination:
      return dissemination_allgather(team, own, all);
    default:
      return ring_allgather(team, own, all);
  }
}

}  // namespace troupe::collectives
