// The one function that decides how a collective runs. `troupe-info --algorithms` tabulates it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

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

enum class Backend : std::uint8_t { messages, node, nccl };

enum class Algorithm : std::uint8_t {
  shared,
  sliced,
  direct,
  tree,
  dissemination,
  doubling,
  halving,
  ring,
  scatter_allgather,
  hierarchical,
  lanes,
  node_pairs,
  whole,
  prefix_doubling,
  through_leaders,
  nccl,
};
inline constexpr std::size_t algorithm_count = static_cast<std::size_t>(Algorithm::nccl) + 1;

constexpr bool uses_area(Algorithm algorithm) {
  return algorithm == Algorithm::shared || algorithm == Algorithm::sliced;
}

struct AlgorithmFacts {
  std::string_view name;
  std::string_view key;                 // In TROUPE_ALGORITHMS.
  std::vector<Collective> collectives;  // Those for which it can be forced.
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
  // As in Hierarchy.
  struct Domains {
    Level level = Level::node;
    int smallest = 1;
    int largest = 1;
    bool are_in_rank_order = true;
  };

  Collective collective{};
  std::size_t bytes = 0;  // Of all the blocks together, where there are blocks.
  int ranks = 1;
  bool spans_nodes = false;
  std::optional<Domains> hierarchy;
  // Operands may not be regrouped, or blocks are unequal: either way, ranks keep their order.
  bool needs_rank_order = false;
  bool has_area = false;
  int lane_count = 1;                // Of teams like this one that share its links.
  std::size_t element_bytes = 1;     // Of a reduction.
  std::size_t core_cache_bytes = 0;  // Needed only for an allreduce in an area.
  MemoryUse memory = MemoryUse::host;
  bool is_pairwise = false;  // Only the two ends of each message know its size.
  bool is_inter = false;
  std::optional<Algorithm> forced;  // By TROUPE_ALGORITHMS.
};

struct Choice {
  Algorithm algorithm;
  std::string_view reason;

  Backend backend() const {
    if (algorithm == Algorithm::nccl) return Backend::nccl;
    return uses_area(algorithm) ? Backend::node : Backend::messages;
  }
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
// And a core fetches this many ranks' lines at once, wherever they are.
inline constexpr int most_ranks_without_levels = 16;
// Between nodes, a block of this size is worth a message of its own to the root.
inline constexpr std::size_t most_block_for_leaders = 32 * kib;

// Making a communicator's areas takes as long as this many calls save. Large ones count for more.
inline constexpr std::size_t calls_worth_an_area = 32;
inline constexpr std::size_t bytes_worth_a_call = 64 * kib;
// A post must have room for an element, or a line, for each rank.
inline constexpr int most_ranks_in_area = 512;
inline constexpr std::size_t most_element_bytes_in_area = 4 * kib;
inline constexpr std::size_t most_bytes_to_post = 256 * kib;
// Blocks that a post would have to cut smaller than this go as messages.
inline constexpr std::size_t fewest_bytes_in_a_chunk = 2 * kib;
// In an allreduce each rank folds all of the others' data, if that is no more than this.
inline constexpr std::size_t most_to_reduce_everywhere = 32 * kib;
// The same for the root of a reduce, whom nobody waits for.
inline constexpr std::size_t most_to_reduce_at_root = 256 * kib;

// Each lane should carry enough for bandwidth to outweigh latency.
inline constexpr std::size_t fewest_bytes_in_a_share = 64 * kib;
inline constexpr std::size_t fewest_bytes_for_lanes = 2 * fewest_bytes_in_a_share;
inline constexpr std::size_t fewest_block_bytes_for_lanes = 4 * kib;
// An alltoall goes through carriers while the messages cost more than the copies, and the carriers
// hold little.
inline constexpr std::size_t most_block_for_carriers = 32 * kib;
inline constexpr std::size_t most_for_a_carrier = 8192 * kib;

inline int lane_count(std::size_t bytes, int smallest_node) {
  return static_cast<int>(std::clamp<std::size_t>(bytes / fewest_bytes_in_a_share, 1,
                                                  static_cast<std::size_t>(smallest_node)));
}
// A few segments overlap well, unless that makes their shares small.
inline std::size_t lane_segment_bytes(std::size_t bytes, int lanes) {
  const auto count = static_cast<std::size_t>(lanes);
  return std::min(
      {std::clamp(bytes / count / 4, 256 * kib, 1024 * kib) * count, bytes, 16384 * kib});
}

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
inline constexpr std::string_view one_step =
    "the ranks share an area, where each can read all the others' data in one step";

inline bool suits_area(const Situation& situation) {
  return situation.has_area && situation.element_bytes <= most_element_bytes_in_area &&
         situation.element_bytes * static_cast<std::size_t>(situation.ranks) <= most_bytes_to_post;
}

inline bool suits_lanes(const Situation& situation) {
  using enum Collective;
  if (!situation.hierarchy || !situation.spans_nodes || situation.needs_rank_order) return false;
  const Situation::Domains& nodes = *situation.hierarchy;
  if (situation.collective == allgather)
    return nodes.are_in_rank_order && nodes.smallest == nodes.largest;
  return nodes.are_in_rank_order ||
         (situation.collective != scan && situation.collective != exclusive_scan);
}

// For ranks that lie in groups. Nothing, if they had better take no notice of that.
[[gnu::always_inline]] inline std::optional<Choice> choose_for_hierarchy(
    const Situation& situation) {
  using enum Collective;
  constexpr Choice through_leaders{
      Algorithm::hierarchical,
      "ranks lie in groups, so only one of each need talk to the other groups"};
  constexpr Choice in_lanes{Algorithm::lanes,
                            "the data is large, so every rank of a node should carry a share"};
  if (!situation.hierarchy || situation.needs_rank_order) return std::nullopt;
  const auto when = [](bool condition, Choice choice) {
    return condition ? std::optional(choice) : std::nullopt;
  };
  const Collective collective = situation.collective;
  const std::size_t bytes = situation.bytes;
  if (!situation.spans_nodes) {
    if (situation.ranks <= most_ranks_without_levels || bytes > most_for_leaders_within_node)
      return std::nullopt;
    if (collective == reduce_scatter) return Choice{Algorithm::whole, few_steps};
    return when(collective == barrier || collective == broadcast || collective == reduce ||
                    collective == allreduce || collective == allgather,
                through_leaders);
  }

  const Situation::Domains& nodes = *situation.hierarchy;
  const auto largest = static_cast<std::size_t>(nodes.largest);
  const std::size_t block = bytes / static_cast<std::size_t>(situation.ranks);
  const bool is_large = bytes >= fewest_bytes_for_lanes;
  switch (collective) {
    case gather:
    case scatter:
      return when(block <= most_block_for_leaders, through_leaders);
    case allgather:
      return suits_lanes(situation) && block >= fewest_block_bytes_for_lanes &&
                     block * largest >= fewest_bytes_for_lanes
                 ? in_lanes
                 : through_leaders;
    case alltoall:
      return when(
          block <= most_block_for_carriers && std::max(bytes, block * largest * largest) * largest /
                                                      static_cast<std::size_t>(nodes.smallest) <=
                                                  most_for_a_carrier,
          {Algorithm::node_pairs,
           "the blocks are small, so all between two nodes should go together"});
    case reduce_scatter:
      return is_large ? in_lanes : Choice{Algorithm::whole, few_steps};
    case scan:
    case exclusive_scan:
      return when(suits_lanes(situation),
                  {Algorithm::lanes, "only each node's total need cross the network"});
    default:
      return is_large && nodes.smallest > 1 ? in_lanes : through_leaders;
  }
}

[[gnu::always_inline]] inline std::optional<Choice> choose_for_area(const Situation& situation) {
  using enum Collective;
  constexpr Choice in_slices{Algorithm::sliced,
                             "the data is large, so each rank should reduce a slice"};
  if (!suits_area(situation)) return std::nullopt;
  const auto ranks = static_cast<std::size_t>(situation.ranks);
  const std::size_t others_bytes = situation.bytes * (ranks - 1);
  if (situation.collective == allreduce) {
    // Two ranks move no more that way than in slices, and need only keep it in their caches.
    const std::size_t cached = ranks == 2 ? situation.core_cache_bytes / 2 : 0;
    if (others_bytes > std::max(most_to_reduce_everywhere, cached)) return in_slices;
  }
  if (situation.collective == reduce && ranks > 2 && others_bytes > most_to_reduce_at_root)
    return in_slices;
  if ((situation.collective == alltoall || situation.collective == scatter) &&
      ranks * fewest_bytes_in_a_chunk > most_bytes_to_post &&
      situation.bytes > ranks * fewest_bytes_in_a_chunk)
    return std::nullopt;
  return Choice{Algorithm::shared, one_step};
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
    return {nccl, "the buffers may be on GPUs"};
  if (situation.forced) return {*situation.forced, "TROUPE_ALGORITHMS says so"};
  if (situation.is_pairwise)
    return situation.has_area ? Choice{shared, one_step} : Choice{direct, pairwise};
  if (situation.is_inter) {
    const bool has_blocks = !is_reduction(situation.collective) &&
                            situation.collective != Collective::barrier &&
                            situation.collective != Collective::broadcast;
    return has_blocks ? Choice{direct, "every block has to cross between the two groups"}
                      : Choice{through_leaders, "the data need cross between the groups only once"};
  }
  if (const std::optional<Choice> choice = choose_for_hierarchy(situation)) return *choice;
  if (const std::optional<Choice> choice = choose_for_area(situation)) return *choice;

  const Thresholds& from = situation.spans_nodes ? between_nodes : within_node;
  const std::size_t bytes = situation.bytes * static_cast<std::size_t>(situation.lane_count);
  const auto ranks = static_cast<std::size_t>(situation.ranks);
  // Within a node, a reduction must round as it will once there is an area, which a ring does not.
  const bool may_regroup = situation.spans_nodes && !situation.needs_rank_order;
  const Algorithm logarithmic = std::has_single_bit(ranks) ? doubling : dissemination;
  // A ring takes a step for each rank, so there must be few, or each must carry much.
  const auto suits_ring = [&] {
    return situation.ranks <= from.many_ranks || bytes / ranks >= from.large_ring_share;
  };

  switch (situation.collective) {
    case Collective::barrier:
      return {logarithmic, "there is no data, so the fewest steps win"};
    case Collective::broadcast:
      if (bytes < from.large_broadcast) return {tree, few_steps};
      return situation.ranks < from.many_ranks ? Choice{tree, few_ranks}
                                               : Choice{scatter_allgather, few_bytes};
    case Collective::reduce:
      if (bytes < from.large_reduction) return {tree, few_steps};
      return ranks < fewest_ranks_to_halve ? Choice{tree, few_ranks} : Choice{halving, few_bytes};
    case Collective::allreduce:
      if (bytes < from.large_reduction) return {doubling, few_steps};
      if (std::has_single_bit(ranks) || !may_regroup || bytes / ranks < from.large_ring_share) {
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
      if (!may_regroup) return {halving, few_bytes};
      return suits_ring() ? Choice{ring, few_bytes} : Choice{halving, small_shares};
    case Collective::allgather:
      if (ranks <= most_ranks_for_short_ring)
        return {ring, "with so few ranks a ring takes the fewest steps too"};
      if (bytes < from.large_allgather) return {logarithmic, few_steps};
      return suits_ring() ? Choice{ring, few_bytes} : Choice{logarithmic, small_shares};
    case Collective::scan:
    case Collective::exclusive_scan:
      return {prefix_doubling, "it keeps the operands in rank order, in the fewest steps"};
    case Collective::neighborhood:
      return {direct, pairwise};
  }
  __builtin_unreachable();
}

}  // namespace troupe::collectives
