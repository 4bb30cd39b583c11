// Moving data through an area. Whoever has data posts it once, and whoever wants it copies it out.
//
// Cost: latency + 2 * n / bandwidth, and half of the copying overlaps where data flows one way.
// Nobody forwards, so ranks that share a CPU need one turn for each piece, where a tree needs log
// p.
#include "collectives/node/algorithms.h"
#include "collectives/node/area_call.h"

namespace troupe::collectives {
namespace {

std::size_t longest_of(const Blocks& blocks, int ranks) {
  if (blocks.are_equal(ranks)) return blocks.bytes_of(0);
  std::size_t longest = 0;
  for (int rank = 0; rank < ranks; ++rank) longest = std::max(longest, blocks.bytes_of(rank));
  return longest;
}

// A post that has a *chunk* of every other rank's block, in rank order.
class Chunks {
 public:
  Chunks(const Team& team, std::size_t block_bytes, std::size_t piece_bytes)
      : others_(static_cast<std::size_t>(team.size() - 1)),
        block_bytes_(block_bytes),
        most_bytes_(block_bytes * others_ <= piece_bytes
                        ? block_bytes
                        : piece_bytes / others_ / shm::line_bytes * shm::line_bytes) {}

  // Moves on to the next chunk of each block. Returns false after the last.
  bool advance() { return (offset_ += most_bytes_) < block_bytes_; }

  std::size_t post_bytes() const { return bytes() * others_; }
  Buffer of(const Buffer& block) const { return block.slice(offset_, bytes()); }

  void fill(Area& area, const Blocks& blocks, int own, int ranks) const {
    if (bytes() == block_bytes_) {
      area.fill(0, blocks.of({0, own}));
      return area.fill(place_of(own + 1, own), blocks.of({own + 1, ranks}));
    }
    for (int rank = 0; rank < ranks; ++rank) {
      if (rank != own) area.fill(place_of(rank, own), of(blocks.of(rank)));
    }
  }
  Buffer posted(const Area& area, int from, int to) const {
    return area.data_of(from).subspan(place_of(to, from), bytes());
  }

 private:
  std::size_t bytes() const { return std::min(most_bytes_, block_bytes_ - offset_); }
  std::size_t place_of(int to, int from) const {
    return static_cast<std::size_t>(to < from ? to : to - 1) * bytes();
  }

  std::size_t others_;
  std::size_t block_bytes_;
  std::size_t most_bytes_;
  std::size_t offset_ = 0;
};

// For an alltoall that takes several posts. A chunk of every block would be a few KiB on many
// ranks, too short for the CPU's prefetcher, so each post has long chunks for a few partners. Two
// ranks are partners in the turn that is the sum of their ranks, so in place needs no copy.
Task alltoall_in_pairs(Team team, Blocks outgoing, Blocks incoming) {
  const std::size_t block_bytes = incoming.bytes_of(0);
  AreaCall call(team, block_bytes);
  const auto ranks = static_cast<std::size_t>(team.size());
  const std::size_t turns_per_post = std::max<std::size_t>(Area::most_bytes / block_bytes, 1);
  team.expect_result_of(incoming.offset_of(team.size()));
  for (std::size_t first = 0; first < ranks; first += turns_per_post) {
    const std::size_t turns = std::min(turns_per_post, ranks - first);
    const auto partner_in = [&](std::size_t turn) {
      return (static_cast<int>(first + turn) + team.size() - team.rank()) % team.size();
    };
    for (std::size_t offset = 0; offset < block_bytes; offset += Area::most_bytes) {
      const std::size_t bytes = std::min(Area::most_bytes, block_bytes - offset);
      if (!co_await call.room(turns * bytes)) co_return;
      for (std::size_t turn = 0; turn < turns; ++turn) {
        const int partner = partner_in(turn);
        const Buffer chunk = outgoing.of(partner).slice(offset, bytes);
        if (partner == team.rank()) {
          team.copy_to_result(chunk, incoming.of(partner).slice(offset, bytes));
        } else {
          call->fill(turn * bytes, chunk);
        }
      }
      call->post();
      if (!co_await call.all_posts()) co_return;
      for (std::size_t turn = 0; turn < turns; ++turn) {
        const int partner = partner_in(turn);
        if (partner == team.rank()) continue;
        team.copy_to_result(call->data_of(partner).subspan(turn * bytes, bytes),
                            incoming.of(partner).slice(offset, bytes));
      }
      call->finish_step();
    }
  }
}

}  // namespace

Task shared_barrier(Team team) {
  AreaCall call(team, 0);
  if (!co_await call.room(0)) co_return;
  call->post();
  if (co_await call.all_posts()) call->finish_step();
}

Task shared_broadcast(Team team, Buffer data, int root) {
  AreaCall call(team, data.size());
  const std::size_t most = call.pipelined_piece_bytes(data.size());
  team.expect_result_of(data.size());
  for (std::size_t offset = 0; offset == 0 || offset < data.size(); offset += most) {
    const Buffer piece = data.clipped_slice(offset, most);
    if (team.rank() == root) {
      if (!co_await call.post(piece)) co_return;
    } else {
      if (!co_await call.post_of(root)) co_return;
      team.copy_to_result(call->data_of(root), piece);
    }
    call->finish_step();
  }
}

Task shared_gather(Team team, Buffer own, Blocks all, int root) {
  AreaCall call(team, all.offset_of(team.size()));
  const std::size_t longest = longest_of(all, team.size());
  const std::size_t most = call.pipelined_piece_bytes(longest);
  for (std::size_t offset = 0; offset == 0 || offset < longest; offset += most) {
    const Buffer piece = own.clipped_slice(offset, most);
    if (team.rank() != root) {
      if (!co_await call.post(piece)) co_return;
    } else {
      copy(piece, all.of(root).clipped_slice(offset, most));
      if (!co_await call.all_posts()) co_return;
      for (int rank = 0; rank < team.size(); ++rank) {
        if (rank != root) copy(call->data_of(rank), all.of(rank).clipped_slice(offset, most));
      }
    }
    call->finish_step();
  }
}

Task shared_allgather(Team team, Buffer own, Blocks all) {
  AreaCall call(team, all.offset_of(team.size()));
  const std::size_t longest = longest_of(all, team.size());
  const std::size_t most = call.piece_bytes();
  team.expect_result_of(all.offset_of(team.size()));
  for (std::size_t offset = 0; offset == 0 || offset < longest; offset += most) {
    const Buffer piece = own.clipped_slice(offset, most);
    if (!co_await call.post(piece)) co_return;
    team.copy_to_result(piece, all.of(team.rank()).clipped_slice(offset, most));
    if (!co_await call.all_posts()) co_return;
    for (int distance = 1; distance < team.size(); ++distance) {
      const int rank = team.rank_at(distance);
      team.copy_to_result(call->data_of(rank), all.of(rank).clipped_slice(offset, most));
    }
    call->finish_step();
  }
}

Task shared_scatter(Team team, Blocks all, Buffer own, int root) {
  AreaCall call(team, own.size());
  const std::size_t others_bytes = own.size() * static_cast<std::size_t>(team.size() - 1);
  Chunks chunks(team, own.size(),
                team.size() == 2 ? call.pipelined_piece_bytes(others_bytes) : call.piece_bytes());
  do {
    if (team.rank() == root) {
      if (!co_await call.room(chunks.post_bytes())) co_return;
      chunks.fill(*call, all, root, team.size());
      call->post();
    } else {
      if (!co_await call.post_of(root)) co_return;
      copy(chunks.posted(*call, root, team.rank()), chunks.of(own));
    }
    call->finish_step();
  } while (chunks.advance());
  if (team.rank() == root) copy(all.of(root), own);
}

// A chunk of every block has left before any is overwritten, so in place needs no copy.
Task shared_alltoall(Team team, Blocks outgoing, Blocks incoming) {
  if (team.size() > 2 && incoming.offset_of(team.size() - 1) > Area::most_bytes)
    co_return co_await alltoall_in_pairs(team, outgoing, incoming);
  const int own = team.rank();
  AreaCall call(team, incoming.bytes_of(0));
  Chunks chunks(team, incoming.bytes_of(0),
                team.size() == 2 ? call.piece_bytes() : Area::most_bytes);
  team.expect_result_of(incoming.offset_of(team.size()));
  do {
    if (!co_await call.room(chunks.post_bytes())) co_return;
    chunks.fill(*call, outgoing, own, team.size());
    call->post();
    team.copy_to_result(chunks.of(outgoing.of(own)), chunks.of(incoming.of(own)));
    if (!co_await call.all_posts()) co_return;
    for (int distance = 1; distance < team.size(); ++distance) {
      const int rank = team.rank_at(distance);
      team.copy_to_result(chunks.posted(*call, rank, own), chunks.of(incoming.of(rank)));
    }
    call->finish_step();
  } while (chunks.advance());
}

}  // namespace troupe::collectives
