#include "collectives/messages/segments.h"

#include "collectives/explain.h"
#include "collectives/messages/intercommunicator.h"
#include "memory/reduce.h"

namespace troupe::collectives {
namespace {

// Operands that keep rank order are grouped in one way, wherever the ranks run.
Reduction reduction_of(const Operation& operation) {
  if (!operation.is_reproducible) return operation.reduction;
  Reduction in_order = operation.reduction;
  in_order.is_commutative = false;
  return in_order;
}

bool needs_packing(const Operation& operation) {
  return !is_directly_reducible(operation.input, operation.reduction) ||
         !is_directly_reducible(operation.output, operation.reduction);
}

// Whether the algorithm packs and cuts up the operands itself.
bool bounds_its_memory(const Team& team, const Operation& operation, std::size_t bytes) {
  if (team.is_inter()) return false;
  const Situation situation =
      situation_of(team, operation.collective, bytes, reduction_of(operation));
  const Algorithm algorithm = choose(with_forced_algorithm(team, situation)).algorithm;
  return uses_area(algorithm) ||
         (algorithm == Algorithm::lanes && operation.collective != Collective::reduce_scatter);
}

// Packed copies stay on a device only if it can reduce them.
ScratchBuffer packing_room(const Team& team, const Operation& operation, std::size_t bytes) {
  DeviceMemory* kind = operation.input.device_memory();
  const bool stays = kind != nullptr && kind->has_kernel_for(operation.reduction);
  return {team.pool(), stays ? kind : nullptr, bytes};
}

Task reduce_in_segments(Team team, const Operation& operation, std::size_t total,
                        std::size_t segment) {
  const ScratchBuffer room = packing_room(team, operation, needs_packing(operation) ? segment : 0);
  for (std::size_t offset = 0; offset < total; offset += segment) {
    const Buffer input = operation.input.clipped_slice(offset, segment);
    const Buffer output = operation.output.clipped_slice(offset, segment);
    if (room.empty()) {
      co_await reduce_segment(team, operation, input, output);
      continue;
    }
    const Buffer packed_input = room.buffer().slice(0, input.size());
    const Buffer packed_output = room.buffer().slice(0, output.size());
    copy(input, packed_input);
    co_await reduce_segment(team, operation, packed_input, packed_output);
    copy(packed_output, output);
  }
}

Task reduce_scatter_segment(const Team& team, const Operation& operation, const Blocks& input,
                            const Buffer& output) {
  return team.is_inter() ? inter::reduce_scatter(team, input, output, reduction_of(operation))
                         : reduce_scatter(team, input, output, reduction_of(operation));
}

// Each segment takes a slice of every block, so that all ranks have work in each. In place, the
// results overwrite only slices that have been read. The two groups of an intercommunicator have
// different blocks, so there a segment is a range of the whole input instead.
Task reduce_scatter_in_segments(Team team, const Operation& operation, std::size_t segment) {
  const Blocks blocks = operation.blocks_of(operation.input, team.size());
  const std::size_t total = operation.input.size();
  std::size_t longest = 0;
  std::size_t nonempty_count = 0;
  for (int rank = 0; rank < team.size(); ++rank) {
    longest = std::max(longest, blocks.of(rank).size());
    if (!blocks.of(rank).empty()) ++nonempty_count;
  }
  const bool by_range = team.is_inter() || segment >= total;
  const std::size_t stride =
      by_range ? segment : operation.reduction.whole_elements_in(segment / nonempty_count);
  // Where a position in the series of segments falls within a rank's block.
  const auto within_block = [&](int rank, std::size_t position) {
    const std::size_t before = by_range ? blocks.offset_of(rank) : 0;
    return std::min(std::max(position, before) - before, blocks.of(rank).size());
  };

  const ScratchBuffer room =
      packing_room(team, operation, by_range ? segment : stride * nonempty_count);
  std::vector<std::size_t> starts;
  for (std::size_t position = 0; position < (by_range ? total : longest); position += stride) {
    starts = {0};
    for (int rank = 0; rank < team.size(); ++rank) {
      const std::size_t first = within_block(rank, position);
      const std::size_t bytes = within_block(rank, position + stride) - first;
      if (bytes > 0)
        copy(blocks.of(rank).slice(first, bytes), room.buffer().slice(starts.back(), bytes));
      starts.push_back(starts.back() + bytes);
    }
    const Blocks packed = Blocks::unequal(room.buffer(), starts, 1);
    const Buffer result = room.buffer().slice(0, packed.of(team.rank()).size());
    co_await reduce_scatter_segment(team, operation, packed, result);
    if (!result.empty())
      copy(result, operation.output.slice(within_block(team.rank(), position), result.size()));
  }
}

}  // namespace

Task reduce_segment(const Team& team, const Operation& operation, const Buffer& input,
                    const Buffer& output) {
  const Reduction reduction = reduction_of(operation);
  switch (operation.collective) {
    case Collective::reduce:
      if (!team.is_inter()) return reduce(team, input, output, reduction, operation.root);
      return operation.role == Role::root ? inter::reduce_to_root(team, output)
                                          : inter::reduce(team, input, reduction, operation.root);
    case Collective::allreduce:
      return team.is_inter() ? inter::allreduce(team, input, output, reduction)
                             : allreduce(team, input, output, reduction);
    default:
      return scan(team, input, output, reduction,
                  operation.collective == Collective::exclusive_scan);
  }
}

Task start_reduction(const Team& team, const Operation& operation) {
  const std::size_t total = operation.total_bytes(team.size());
  const bool scatters = operation.collective == Collective::reduce_scatter;
  const bool is_large = total > rules::segment_bytes;
  const bool is_bounded = is_large && bounds_its_memory(team, operation, total);
  // Within a node the large algorithms reduce straight out of shared memory.
  const bool is_segmented = is_large && !is_bounded && (team.is_inter() || team.spans_nodes());
  if (is_bounded || (!is_segmented && !needs_packing(operation))) {
    if (!scatters) return reduce_segment(team, operation, operation.input, operation.output);
    return reduce_scatter_segment(
        team, operation, operation.blocks_of(operation.input, team.size()), operation.output);
  }
  if (is_segmented && explains(team)) explain_segments(team, operation.collective);
  const std::size_t segment =
      is_segmented ? operation.reduction.whole_elements_in(rules::segment_bytes) : total;
  return scatters ? reduce_scatter_in_segments(team, operation, segment)
                  : reduce_in_segments(team, operation, total, segment);
}

}  // namespace troupe::collectives
