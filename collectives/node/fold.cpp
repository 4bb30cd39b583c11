#include "collectives/node/fold.h"

#include "collectives/choose.h"
#include "collectives/messages/hypercube.h"
#include "data/long_runs.h"
#include "engine/area.h"

namespace troupe::collectives {
namespace {

// Partial results are made this much at a time, and so stay in the first cache.
constexpr std::size_t strip_bytes = rules::most_element_bytes_in_area;
constexpr std::size_t most_partials = std::bit_width(unsigned{rules::most_ranks_in_area}) + 1;

struct Strip {
  const std::byte* operand_of(int rank) const {
    return rank == own_rank ? own : area.data_of(rank).data() + offset;
  }

  // Returns where the reduction of `count` corners is: in `into`, unless it is a lone operand.
  const std::byte* fold(int first, int count, std::byte* into, std::byte* spare) const {
    if (count == 1) {
      const int rank = cube.active_rank_at(first);
      if (cube.mate_of(rank) == Group::no_rank) return operand_of(rank);
      reduction.apply(operand_of(rank), operand_of(rank + 1), into, bytes);
      return into;
    }
    const std::byte* right = fold(first + count / 2, count / 2, into, spare);
    reduction.apply(fold(first, count / 2, spare, spare + strip_bytes), right, into, bytes);
    return into;
  }

  const Area& area;
  const Reduction& reduction;
  Hypercube cube;
  int own_rank;
  const std::byte* own;
  std::size_t offset;
  std::size_t bytes;
};

[[gnu::noinline]] void fold_in_strips(const Team& team, const Area& area,
                                      const Reduction& reduction, std::size_t offset,
                                      const std::byte* own, std::span<std::byte> result) {
  alignas(shm::line_bytes) std::array<std::byte, most_partials * strip_bytes> partials;
  std::byte* const first = partials.data();
  const Hypercube cube(team.size());
  const int half = cube.size() / 2;
  const std::size_t most =
      result.size() <= strip_bytes ? strip_bytes : reduction.whole_elements_in(strip_bytes);
  for (std::size_t done = 0; done < result.size(); done += most) {
    const Strip strip{area,
                      reduction,
                      cube,
                      team.rank(),
                      own + done,
                      offset + done,
                      std::min(most, result.size() - done)};
    // The result may be this rank's operand, so only the last operation writes it.
    const std::byte* right = strip.fold(half, half, first, first + strip_bytes);
    const std::byte* left = strip.fold(0, half, first + strip_bytes, first + 2 * strip_bytes);
    reduction.apply(left, right, result.data() + done, strip.bytes);
  }
}

bool overlap_in_part(const Buffer& one, const Buffer& other) {
  return one.data() != other.data() && one.data() < other.data() + other.size() &&
         other.data() < one.data() + one.size();
}

bool is_direct(const Buffer& own, const Buffer& result) {
  return own.is_host_contiguous() && result.is_host_contiguous() && !overlap_in_part(own, result);
}

[[gnu::noinline]] void fold_in_parts(const Team& team, const Area& area, const Reduction& reduction,
                                     std::size_t offset, const Buffer& own, const Buffer& result) {
  const auto fold_part = [&](std::size_t start, const Buffer& operand, const Buffer& into) {
    if (is_direct(operand, into)) return fold(team, area, reduction, offset + start, operand, into);
    const Scratch packed = team.scratch(operand.size());
    copy(operand, packed.bytes());
    fold(team, area, reduction, offset + start, packed.bytes(), packed.bytes());
    copy(packed.bytes(), into);
  };
  // A reduce-scatter in place shifts its block, so a part could overwrite a later one's operand.
  const bool is_shifted = own.base() == result.base() && own != result;
  if (is_shifted || !(can_fold_by_runs(own, reduction) || can_fold_by_runs(result, reduction)))
    return fold_part(0, own, result);
  for_each_part(result, [&](std::size_t start, const Buffer& into) {
    const Buffer operand = own.slice(start, into.size());
    if (!into.is_host_contiguous()) return fold_part(start, operand, into);
    for_each_part(operand, [&](std::size_t within, const Buffer& run) {
      fold_part(start + within, run, into.slice(within, run.size()));
    });
  });
}

}  // namespace

bool can_fold_by_runs(const Buffer& buffer, const Reduction& reduction) {
  return reduction.suits_fragments() && has_long_runs(buffer);
}

void fold(const Team& team, const Area& area, const Reduction& reduction, std::size_t offset,
          const Buffer& own, const Buffer& result) {
  if (own.empty()) return;
  if (!is_direct(own, result)) [[unlikely]]
    return fold_in_parts(team, area, reduction, offset, own, result);
  if (team.size() > 2 || reduction.kernel == nullptr)
    return fold_in_strips(team, area, reduction, offset, own.data(), result.bytes());
  const std::byte* theirs = area.data_of(1 - team.rank()).data() + offset;
  const bool is_first = team.rank() == 0;
  reduction.kernel(is_first ? own.data() : theirs, is_first ? theirs : own.data(), result.data(),
                   result.size());
}

}  // namespace troupe::collectives
