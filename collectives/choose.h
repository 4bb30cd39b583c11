// The one function that decides how a collective runs. `troupe-info --algorithms` tabulates it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "collectives/nccl/fallback_reason.h"
#include "rendezvous/choose.h"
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
  scan,
  exclusive_scan,
  neighborhood,
};
inline constexpr std::size_t collective_count =
    static_cast<std::size_t>(Collective::neighborhood) + 1;

constexpr bool is_reduction(Collective collective) {
  using enum Collective;
  return collective == reduce || collective == allreduce || collective == reduce_scatter ||
         collective == scan || collective == exclusive_scan;
}

enum class Backend : std::uint8_t { messages, nccl };

enum class Algorithm : std::uint8_t {
  direct,
  flat,
  flat_shares,
  tree,
  dissemination,
  doubling,
  halving,
  ring,
  scatter_allgather,
  hierarchical,
  whole,
  prefix_doubling,
  through_leaders,
  nccl,
};
inline constexpr std::size_t algorithm_count = static_cast<std::size_t>(Algorithm::nccl) + 1;

struct AlgorithmFacts {
  std::string_view name;
  std::string_view idea;
  std::string_view cost;
};

std::string_view name_of(Collective collective);
AlgorithmFacts facts_of(Algorithm algorithm);

// The kind of memory that a call's buffers are in.
enum class MemoryUse : std::uint8_t {
  host,
  device,
  device_elsewhere,  // This rank's are on the host, but another's may be on a GPU.
  stream,            // The call is on a CUDA stream, wherever its buffers are.
};

// Ranks that chose different algorithms would wait for each other for ever, so every rank has the
// same situation. Only `memory` may differ, and the NCCL back end settles that by a vote.
struct Situation {
  Collective collective{};
  std::size_t bytes = 0;  // Of all the blocks together, where there are blocks.
  int ranks = 1;
  bool spans_nodes = false;
  std::optional<Level> hierarchy_level;
  // Operands may not be regrouped, or blocks are unequal: either way, ranks keep their order.
  bool needs_rank_order = false;
  std::size_t core_cache_bytes = 0;  // Needed only for an allreduce within a node.
  MemoryUse memory = MemoryUse::host;
  bool is_pairwise = false;  // Only the two ends of each message know its size.
  bool is_inter = false;
};

struct Choice {
  Algorithm algorithm;
  std::string_view reason;
  Backend backend = Backend::messages;
};

namespace rules {

inline constexpr std::size_t kib = 1024;

// Every threshold, in bytes unless it says ranks. From each one up, bandwidth outweighs latency.
struct Thresholds {
  std::size_t large_broadcast;
  std::size_t large_reduction;
  std::size_t large_ring_share;  // For each rank.
  std::size_t large_block;       // Of a gather or scatter.
  std::size_t large_allgather;
  int many_ranks;
};
inline constexpr Thresholds within_node{512 * kib, 16 * kib, 16 * kib, kib, 32 * kib, 8};
inline constexpr Thresholds between_nodes{256 * kib, 64 * kib, 64 * kib, 8 * kib, 256 * kib, 4};
// Inside a node, funnelling more than this through leaders costs more than crossing packages does.
inline constexpr std::size_t most_for_leaders_within_node = 16 * kib;
// Between nodes, a block of this size is worth a message of its own to the root.
inline constexpr std::size_t most_block_for_leaders = 32 * kib;

// Up to this many ranks of one node all talk to each other.
inline constexpr int most_flat_ranks = 8;
// And in an allreduce each takes all of the others' data, if that is no more than this.
inline constexpr std::size_t most_to_reduce_everywhere = 32 * kib;

// On fewer ranks, a large reduce goes up a tree whole.
inline constexpr std::size_t fewest_ranks_to_halve = 4;
// Up to this many, an allgather takes no more steps round a ring than by dissemination.
inline constexpr std::size_t most_ranks_for_short_ring = 3;

// Forwarding blocks in an alltoall pays only for small ones on many ranks.
inline constexpr std::size_t most_block_to_forward = 256;
inline constexpr std::size_t fewest_ranks_to_forward = 12;

// Below this, voting and launching a kernel cost more than staging does.
inline constexpr std::size_t fewest_bytes_for_nccl = rendezvous::fewest_device_bytes;
// Between nodes, a larger reduction runs in segments; see messages/segments.h.
inline constexpr std::size_t segment_bytes = 4096 * kib;

inline constexpr std::string_view few_steps = "the data is small, so the fewest steps win";
inline constexpr std::string_view few_bytes =
    "the data is large, so the fewest bytes through any rank win";
inline constexpr std::string_view small_shares =
    "the data is large, but each rank's share is too small to pay for a step of a ring";
inline constexpr std::string_view few_ranks =
    "with so few ranks nothing is gained by cutting up the data";
inline constexpr std::string_view pairwise = "only the two ends of each message know its size";
inline constexpr std::string_view neighbours =
    "a few ranks of one node can all reach each other in one step";

[[gnu::always_inline]] inline bool suits_leaders(const Situation& situation) {
  if (!situation.hierarchy_level || situation.needs_rank_order) return false;
  if (situation.collective == Collective::alltoall ||
      situation.collective == Collective::reduce_scatter ||
      situation.collective == Collective::scan ||
      situation.collective == Collective::exclusive_scan)
    return false;
  if (situation.hierarchy_level != Level::node)
    return situation.bytes <= most_for_leaders_within_node;
  const bool has_one_root_for_blocks =
      situation.collective == Collective::gather || situation.collective == Collective::scatter;
  return !has_one_root_for_blocks ||
         situation.bytes / static_cast<std::size_t>(situation.ranks) <= most_block_for_leaders;
}

}  // namespace rules

// Why a call on device memory is not even put to a vote; `none` if it is.
constexpr FallbackReason why_not_nccl(const Situation& situation) {
  using enum Collective;
  if (situation.is_inter) return FallbackReason::intercommunicator;
  const Collective collective = situation.collective;
  if (collective == barrier || collective == scan || collective == exclusive_scan ||
      collective == neighborhood)
    return FallbackReason::no_such_collective;
  if (situation.memory == MemoryUse::stream) return FallbackReason::none;
  // A vote would make every rank of a gatherv or scatterv wait for all, which it need not
  // otherwise.
  if (situation.is_pairwise)
    return collective == alltoall ? FallbackReason::none : FallbackReason::no_such_collective;
  return situation.bytes < rules::fewest_bytes_for_nccl ? FallbackReason::small
                                                        : FallbackReason::none;
}

// Inline, so that each collective keeps only its own case.
[[gnu::always_inline]] inline Choice choose(const Situation& situation) {
  using namespace rules;
  using enum Algorithm;
  if (situation.memory != MemoryUse::host && why_not_nccl(situation) == FallbackReason::none)
    return {nccl, "the buffers may be on GPUs", Backend::nccl};
  if (situation.is_pairwise) return {direct, pairwise};
  if (situation.is_inter) {
    const bool has_blocks = !is_reduction(situation.collective) &&
                            situation.collective != Collective::barrier &&
                            situation.collective != Collective::broadcast;
    return has_blocks ? Choice{direct, "every block has to cross between the two groups"}
                      : Choice{through_leaders, "the data need cross between the groups only once"};
  }
  if (suits_leaders(situation)) {
    return {hierarchical, "ranks lie in groups, so only one of each need talk to the other groups"};
  }
  const Thresholds& from = situation.spans_nodes ? between_nodes : within_node;
  const std::size_t bytes = situation.bytes;
  const auto ranks = static_cast<std::size_t>(situation.ranks);
  const bool are_neighbours = !situation.spans_nodes && situation.ranks <= most_flat_ranks;
  // A ring takes a step for each rank, so there must be few, or each must carry much.
  const auto suits_ring = [&] {
    return situation.ranks <= from.many_ranks || bytes / ranks >= from.large_ring_share;
  };

  switch (situation.collective) {
    case Collective::barrier:
      if (are_neighbours) return {flat, neighbours};
      return {dissemination, "there is no data, so the fewest steps win"};
    case Collective::broadcast:
      if (are_neighbours) return {flat, neighbours};
      if (bytes < from.large_broadcast) return {tree, few_steps};
      return situation.ranks < from.many_ranks ? Choice{tree, few_ranks}
                                               : Choice{scatter_allgather, few_bytes};
    case Collective::reduce:
      if (bytes < from.large_reduction) return {tree, few_steps};
      return ranks < fewest_ranks_to_halve ? Choice{tree, few_ranks} : Choice{halving, few_bytes};
    case Collective::allreduce:
      if (are_neighbours && !situation.needs_rank_order) {
        // Two ranks send no more that way than in shares, and need only keep it in their caches.
        const std::size_t most =
            std::max(most_to_reduce_everywhere, ranks == 2 ? situation.core_cache_bytes / 2 : 0);
        if (bytes * (ranks - 1) > most) return {flat_shares, few_bytes};
        if (ranks > 2) return {flat, neighbours};
        return {doubling, "two ranks need one exchange, and can reduce the data as it arrives"};
      }
      if (bytes < from.large_reduction) return {doubling, few_steps};
      if (std::has_single_bit(ranks) || situation.needs_rank_order ||
          bytes / ranks < from.large_ring_share) {
        return {halving, few_bytes};
      }
      return {ring,
              "the data is large and the ranks are not a power of two, so halving would idle some"};
    case Collective::gather:
    case Collective::scatter:
      if (situation.ranks <= from.many_ranks)
        return {direct, "there are few ranks for the root to serve"};
      if (bytes / ranks < from.large_block) return {tree, few_steps};
      return {direct, "the blocks are large, so they are not worth forwarding"};
    case Collective::alltoall:
      if (ranks >= fewest_ranks_to_forward && bytes / ranks <= most_block_to_forward)
        return {dissemination, few_steps};
      return {direct, "forwarding would cost more than the messages that it saved"};
    case Collective::reduce_scatter:
      if (situation.needs_rank_order) return {whole, "the operands must be combined in rank order"};
      if (bytes < from.large_reduction) return {whole, few_steps};
      return suits_ring() ? Choice{ring, few_bytes} : Choice{halving, small_shares};
    case Collective::allgather:
      if (are_neighbours) return {flat, neighbours};
      if (ranks <= most_ranks_for_short_ring)
        return {ring, "with so few ranks a ring takes the fewest steps too"};
      if (bytes < from.large_allgather) return {dissemination, few_steps};
      return suits_ring() ? Choice{ring, few_bytes} : Choice{dissemination, small_shares};
    case Collective::scan:
    case Collective::exclusive_scan:
      return {prefix_doubling, "it keeps the operands in rank order, in the fewest steps"};
    case Collective::neighborhood:
      return {direct, pairwise};
  }
  __builtin_unreachable();
}

}  // namespace troupe::collectives
