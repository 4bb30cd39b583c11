// Small blocking collectives within a node, with no task and no request.
//
// They send the same messages as the algorithm that `choose` picks, so any rank may decline and run
// that instead. Each returns false, having done nothing, unless all its sends can go now.
#pragma once

#include "collectives/blocks.h"
#include "collectives/explain.h"
#include "collectives/team.h"
#include "engine/inline.h"

namespace troupe::collectives {

class InlineCollectives {
 public:
  explicit InlineCollectives(const Team& team) : team_(team), engine_(team.engine()) {}

  bool barrier() const {
    if (!is_chosen(Collective::barrier, 0) || !send_to_each(0, [](int) { return Bytes(); }))
      return false;
    receive_from_each(0, [](int, Bytes) {});
    return done(Collective::barrier, 0);
  }

  bool broadcast(const Buffer& data, int root) const {
    if (!is_small(data) || !is_chosen(Collective::broadcast, data.size())) return false;
    if (team_.rank() != root) {
      receive(root, data.size(),
              [&](Bytes arrived) { copy_bytes(data.data(), arrived.data(), arrived.size()); });
    } else if (!send_to_each(data.size(), [&](int) { return data.bytes(); })) {
      return false;
    }
    return done(Collective::broadcast, data.size());
  }

  bool allgather(const Buffer& own, const Buffer& all) const {
    return is_small(own) && is_chosen(Collective::allgather, all.size()) &&
           exchange(
               own.size(), [&](int) { return own.bytes(); }, all) &&
           done(Collective::allgather, all.size());
  }

  bool alltoall(const Buffer& outgoing, const Buffer& incoming) const {
    const std::size_t bytes = outgoing.size() / static_cast<std::size_t>(team_.size());
    const Blocks blocks = Blocks::equal(outgoing, bytes);
    return is_small(blocks.of(0)) &&
           is_chosen(Collective::alltoall, incoming.size(), Algorithm::direct) &&
           exchange(
               bytes, [&](int rank) { return blocks.of(rank).bytes(); }, incoming) &&
           done(Collective::alltoall, incoming.size());
  }

  bool allreduce(const Buffer& input, const Buffer& output, const Reduction& reduction) const {
    const std::size_t bytes = input.size();
    // Between two ranks, doubling sends the same messages as the flat algorithm.
    const Algorithm algorithm = team_.size() == 2 ? Algorithm::doubling : Algorithm::flat;
    if (!is_small(input) || !output.is_host_contiguous() || reduction.kernel == nullptr ||
        !reduction.is_commutative || !is_chosen(Collective::allreduce, bytes, algorithm) ||
        !send_to_each(bytes, [&](int) { return input.bytes(); }))
      return false;
    // The output may be the input, so only the last step writes it.
    alignas(std::max_align_t) std::array<std::byte, Messaging::small_bytes> partial;
    const std::byte* left = input.data();
    const int last = team_.size() - 1;
    const auto fold = [&](int rank, const std::byte* right) {
      reduction.kernel(left, right, rank == last ? output.data() : partial.data(), bytes);
      left = partial.data();
    };
    const int own = team_.rank();
    if (own != 0) {
      receive(0, bytes, [&](Bytes first) {
        left = first.data();
        if (own == 1) return fold(1, input.data());
        copy_bytes(partial.data(), std::exchange(left, partial.data()), bytes);
      });
    }
    for (int rank = own == 1 ? 2 : 1; rank <= last && !team_.has_failed(); ++rank) {
      if (rank == own) {
        fold(rank, input.data());
      } else {
        receive(rank, bytes, [&](Bytes arrived) { fold(rank, arrived.data()); });
      }
    }
    return done(Collective::allreduce, bytes);
  }

 private:
  using Bytes = std::span<const std::byte>;

  bool done(Collective collective, std::size_t bytes) const {
    if (explains(team_)) [[unlikely]]
      explain(team_, situation_of(team_, collective, bytes), true);
    return true;
  }

  static bool is_small(const Buffer& data) {
    return data.is_host_contiguous() && data.size() <= Messaging::small_bytes;
  }

  bool is_chosen(Collective collective, std::size_t bytes,
                 Algorithm algorithm = Algorithm::flat) const {
    const Group::Locality& locality = team_.group_->locality(team_.world());
    // From the size at which NCCL may serve, the other ranks may begin with a vote.
    return team_.size() > 1 && bytes < rules::fewest_bytes_for_nccl && !locality.spans_nodes &&
           !locality.hierarchy &&

           choose({collective, bytes, team_.size()}).algorithm == algorithm;
  }

  bool exchange(std::size_t bytes, const auto& block_for, const Buffer& all) const {
    if (!all.is_host_contiguous() || !send_to_each(bytes, block_for)) return false;
    const Blocks incoming = Blocks::equal(all, bytes);
    const auto store = [&](int rank, Bytes block) {
      copy_bytes(incoming.of(rank).data(), block.data(), bytes);
    };
    const Bytes own = block_for(team_.rank());
    if (own.data() != incoming.of(team_.rank()).data()) store(team_.rank(), own);
    receive_from_each(bytes, store);
    return true;
  }

  [[gnu::always_inline]] bool send_to_each(std::size_t bytes, const auto& block_for) const {
    const int size = team_.size();
    const int own = team_.rank();
    for (int rank = 0; rank < size; ++rank) {
      if (rank != own &&
          !engine_.messaging.can_send_inline(team_.member(rank), team_.context_, bytes))
        return false;
    }
    for (int rank = 0; rank < size; ++rank) {
      if (rank != own)
        engine_.messaging.send_inline(team_.member(rank), {team_.context_, own, team_.tag_},
                                      team_.signature_, block_for(rank));
    }
    return true;
  }

  void receive_from_each(std::size_t bytes, const auto& take) const {
    for (int rank = 0; rank < team_.size(); ++rank) {
      if (rank != team_.rank()) receive(rank, bytes, [&](Bytes arrived) { take(rank, arrived); });
    }
  }

  // If the call fails, the team has the error, and `take` is not called.
  [[gnu::always_inline]] void receive(int from, std::size_t bytes, const auto& take) const {
    const auto take_if_agreed = [&](const Header& header, Bytes payload) {
      if (header.signature != team_.signature_ || payload.size() != bytes) return false;
      take(payload);
      return true;
    };
    if (engine_.messaging.receive_inline(team_.member(from), {team_.context_, from, team_.tag_},
                                         take_if_agreed))
      return;
    const Scratch arrived = wait_for(from, bytes);
    if (!team_.has_failed()) take(arrived.bytes());
  }

  [[gnu::noinline]] Scratch wait_for(int from, std::size_t bytes) const {
    Scratch arrived = team_.scratch(bytes);
    Step step(team_, Receive{from, arrived.bytes()});
    engine_.progress.block_until(
        [&] { return step.await_ready(); },
        [&](Dependencies& dependencies) { dependencies.push_back(team_.dependency()); });
    step.await_resume();
    return arrived;
  }

  const Team& team_;
  Engine& engine_;
};

}  // namespace troupe::collectives
