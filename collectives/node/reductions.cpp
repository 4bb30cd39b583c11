// Reducing through an area. Every rank posts its input. If that is small, whoever wants the result
// folds all of the posts. Otherwise each rank folds one *slice* of them, and posts that in a second
// step for the others to copy.
//
// Cost: latency + p * n / bandwidth, or in slices 2 * latency + 3 * n / bandwidth.
#include "collectives/node/algorithms.h"
#include "collectives/node/area_call.h"
#include "collectives/node/fold.h"
#include "memory/reduce.h"

namespace troupe::collectives {
namespace {

constexpr int every_rank = Group::no_rank;

// Cheaper than a division, for the data that fits in one piece.
std::size_t piece_for(const Reduction& reduction, std::size_t bytes, std::size_t most) {
  return bytes <= most ? most : reduction.whole_elements_in(most);
}

// A shorter slice is not worth another rank's attention, so the first few ranks may take it all.
std::size_t slice_for(const Team& team, const Reduction& reduction, std::size_t piece_bytes) {
  const std::size_t unit =
      reduction.whole_elements_in(team.area()->traits().is_crowded ? 4096 : 512);
  return piece_count(piece_bytes, unit * static_cast<std::size_t>(team.size())) * unit;
}

}  // namespace

Task shared_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root) {
  AreaCall call(team, input.size());
  const std::size_t most =
      piece_for(reduction, input.size(), call.pipelined_piece_bytes(input.size()));
  for (std::size_t offset = 0; offset == 0 || offset < input.size(); offset += most) {
    const Buffer piece = input.clipped_slice(offset, most);
    if (team.rank() != root) {
      if (!co_await call.post(piece)) co_return;
    } else {
      if (!co_await call.all_posts()) co_return;
      fold(team, *call, reduction, 0, piece, output.clipped_slice(offset, most));
    }
    call->finish_step();
  }
}

Task shared_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  AreaCall call(team, input.size());
  const std::size_t most = piece_for(reduction, input.size(), call.piece_bytes());
  for (std::size_t offset = 0; offset == 0 || offset < input.size(); offset += most) {
    const Buffer piece = input.clipped_slice(offset, most);
    if (!co_await call.post(piece)) co_return;
    if (!co_await call.all_posts()) co_return;
    fold(team, *call, reduction, 0, piece, output.clipped_slice(offset, most));
    call->finish_step();
  }
}

Task sliced_reduce(Team team, Buffer input, Buffer output, Reduction reduction, int root) {
  AreaCall call(team, input.size());
  const bool wants_result = root == every_rank || root == team.rank();
  const std::size_t most = piece_for(reduction, input.size(), call.piece_bytes());
  const std::size_t slice_bytes = slice_for(team, reduction, std::min(most, input.size()));
  const auto start_of = [&](int rank) { return static_cast<std::size_t>(rank) * slice_bytes; };
  const std::size_t own = start_of(team.rank());
  const bool reduces_in_output =
      wants_result && (output.is_host_contiguous() || can_fold_by_runs(output, reduction));
  const Scratch scratch = team.scratch(reduces_in_output ? 0 : slice_bytes);
  if (input != output) team.expect_result_of(input.size());

  for (std::size_t offset = 0; offset == 0 || offset < input.size(); offset += most) {
    const Buffer piece = input.clipped_slice(offset, most);
    const Buffer results = wants_result ? output.clipped_slice(offset, most) : Buffer();
    const Buffer operand = piece.clipped_slice(own, slice_bytes);
    if (!co_await call.room(piece.size())) co_return;
    call->fill(0, piece.clipped_slice(0, own));
    if (own + slice_bytes < piece.size())
      call->fill(own + slice_bytes, piece.clipped_slice(own + slice_bytes, most));
    call->post();

    const Buffer slice = reduces_in_output ? results.clipped_slice(own, slice_bytes)
                                           : scratch.bytes().first(operand.size());
    if (!operand.empty() || call->swaps_buffers()) {
      if (!co_await call.all_posts()) co_return;
      fold(team, *call, reduction, own, operand, slice);
    }
    call->finish_step();

    if (!operand.empty() && root != team.rank()) {
      if (!co_await call.post(slice)) co_return;
    }
    for (int distance = 0; wants_result && distance < team.size(); ++distance) {
      const int rank = team.rank_at(distance);
      if (start_of(rank) >= piece.size()) continue;
      if (!co_await call.post_of(rank)) co_return;
      team.copy_to_result(distance == 0 ? slice : call->data_of(rank),
                          results.clipped_slice(start_of(rank), slice_bytes));
    }
    call->finish_step();
  }
}

Task sliced_allreduce(Team team, Buffer input, Buffer output, Reduction reduction) {
  co_await sliced_reduce(team, input, output, reduction, every_rank);
}

// The blocks are the slices. Each post has a chunk of every one, so that all ranks fold at once.
Task shared_reduce_scatter(Team team, Blocks input, Buffer output, Reduction reduction) {
  AreaCall call(team, input.offset_of(team.size()));
  std::size_t longest = 0;
  std::size_t nonempty_count = 0;
  for (int rank = 0; rank < team.size(); ++rank) {
    longest = std::max(longest, input.bytes_of(rank));
    if (input.bytes_of(rank) > 0) ++nonempty_count;
  }
  const std::size_t most =
      reduction.whole_elements_in(Area::most_bytes / std::max<std::size_t>(nonempty_count, 2));

  for (std::size_t offset = 0; offset == 0 || offset < longest; offset += most) {
    const auto chunk_of = [&](int rank) { return input.of(rank).clipped_slice(offset, most); };
    std::size_t bytes = 0;
    for (int rank = 0; rank < team.size(); ++rank) bytes += chunk_of(rank).size();
    if (!co_await call.room(bytes)) co_return;
    std::size_t own = 0;
    std::size_t place = 0;
    for (int rank = 0; rank < team.size(); place += chunk_of(rank++).size())
      rank == team.rank() ? void(own = place) : call->fill(place, chunk_of(rank));
    call->post();
    if (!chunk_of(team.rank()).empty() || call->swaps_buffers()) {
      if (!co_await call.all_posts()) co_return;
      fold(team, *call, reduction, own, chunk_of(team.rank()), output.clipped_slice(offset, most));
    }
    call->finish_step();
  }
}

// The steps of messages/scan.cpp, and so its rounding. A rank waits only for lower ones.
Task shared_scan(Team team, Buffer input, Buffer output, Reduction reduction, bool is_exclusive) {
  AreaCall call(team, input.size());
  const int rank = team.rank();
  const int first = is_exclusive ? 1 : 0;
  const std::size_t most =
      piece_for(reduction, input.size(), call.pipelined_piece_bytes(input.size()));
  for (std::size_t offset = 0; offset == 0 || offset < input.size(); offset += most) {
    Buffer partial = input.clipped_slice(offset, most);
    const Buffer result = output.clipped_slice(offset, most);
    if (is_exclusive) {
      if (rank + 1 < team.size()) {
        if (!co_await call.post(partial)) co_return;
      }
      if (rank > 0) {
        if (!co_await call.post_of(rank - 1)) co_return;
        copy(call->data_of(rank - 1), partial = result);
      }
      call->finish_step();
    }
    for (int distance = 1; distance < team.size() - first; distance *= 2) {
      if (rank >= first && rank + distance < team.size()) {
        if (!co_await call.post(partial)) co_return;
      }
      if (rank - distance >= first) {
        if (!co_await call.post_of(rank - distance)) co_return;
        reduce(reduction, call->data_of(rank - distance), partial, result);
        partial = result;
      }
      call->finish_step();
    }
    if (rank >= first) copy(partial, result);
  }
}

}  // namespace troupe::collectives
