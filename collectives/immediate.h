// Small blocking collectives among neighbours, with no task and no request; see engine/at_once.h.
//
// They send the very messages of the algorithms that `choose` would pick, so any rank may decline
// and run that instead. Each returns false, having done nothing, unless all its sends can go now.
#pragma once

#include "collectives/blocks.h"
#include "collectives/choose.h"
#include "collectives/team.h"
#include "engine/at_once.h"

namespace troupe::collectives {

class Immediate {
 public:
  explicit Immediate(const Team& team) : team_(team), engine_(team.engine()) {}

  bool barrier() const {
    if (!is_chosen(Collective::barrier, 0) || !send_to_each(0, [](int) { return Input(); }))
      return false;
    receive_from_each(0, [](int, Input) {});
    return true;
  }

  bool broadcast(const Buffer& data, int root) const {
    if (!is_small(data) || !is_chosen(Collective::broadcast, data.size())) return false;
    if (team_.rank() == root) return send_to_each(data.size(), [&](int) { return data.bytes(); });
    receive(root, data.size(), [&](Input arrived) { data.write(0, arrived); });
    return true;
  }

  bool allgather(const Buffer& own, const Blocks& all) const {
    return is_small(own) && is_chosen(Collective::allgather, all.offset_of(team_.size())) &&
           exchange(own.size(), [&](int) { return own.bytes(); }, all);
  }

  bool alltoall(const Blocks& outgoing, const Blocks& incoming) const {
    const Buffer block = outgoing.of(0);
    return is_small(block) &&
           is_chosen(Collective::alltoall, incoming.offset_of(team_.size()), Algorithm::direct) &&
           exchange(block.size(), [&](int rank) { return outgoing.of(rank).bytes(); }, incoming);
  }

  bool allreduce(const Buffer& input, const Buffer& output, const Reduction& reduction) const {
    const std::size_t bytes = input.size();
    if (!is_small(input) || !output.is_plain() || reduction.kernel == nullptr ||
        !reduction.is_commutative || !is_chosen(Collective::allreduce, bytes) ||
        !send_to_each(bytes, [&](int) { return input.bytes(); }))
      return false;
    // The output may be the input, so only the last step writes it.
    alignas(std::max_align_t) std::array<std::byte, Engine::small_bytes> partial;
    const std::byte* left = input.data();
    const int last = team_.size() - 1;
    const auto fold = [&](int rank, const std::byte* right) {
      reduction.kernel(left, right, rank == last ? output.data() : partial.data(), bytes);
      left = partial.data();
    };
    const int own = team_.rank();
    if (own != 0) {
      receive(0, bytes, [&](Input first) {
        left = first.data();
        if (own == 1) return fold(1, input.data());
        copy_bytes(partial.data(), std::exchange(left, partial.data()), bytes);
      });
    }
    for (int rank = own == 1 ? 2 : 1; rank <= last && !team_.has_failed(); ++rank) {
      if (rank == own) {
        fold(rank, input.data());
      } else {
        receive(rank, bytes, [&](Input arrived) { fold(rank, arrived.data()); });
      }
    }
    return true;
  }

 private:
  static bool is_small(const Buffer& data) {
    return data.is_plain() && data.size() <= Engine::small_bytes;
  }

  bool is_chosen(Collective collective, std::size_t bytes,
                 Algorithm algorithm = Algorithm::flat) const {
    const Group::Spread& spread = team_.group_->spread(engine_);
    return team_.size() > 1 && !spread.spans_nodes && !spread.division &&
           !engine_.explainer().enabled() &&
           choose({collective, bytes, team_.size()}).algorithm == algorithm;
  }

  bool exchange(std::size_t bytes, const auto& block_for, const Blocks& incoming) const {
    if (!incoming.of(0).is_plain() || !send_to_each(bytes, block_for)) return false;
    const auto store = [&](int rank, Input block) {
      copy_bytes(incoming.of(rank).data(), block.data(), bytes);
    };
    const Input own = block_for(team_.rank());
    if (own.data() != incoming.of(team_.rank()).data()) store(team_.rank(), own);
    receive_from_each(bytes, store);
    return true;
  }

  [[gnu::always_inline]] bool send_to_each(std::size_t bytes, const auto& block_for) const {
    const int size = team_.size();
    const int own = team_.rank();
    for (int rank = 0; rank < size; ++rank) {
      if (rank != own && !engine_.can_send_at_once(team_.group_->peer(rank), team_.context_, bytes))
        return false;
    }
    for (int rank = 0; rank < size; ++rank) {
      if (rank != own)
        engine_.send_at_once(team_.group_->peer(rank), {team_.context_, own, team_.tag_},
                             team_.signature_, block_for(rank));
    }
    return true;
  }

  void receive_from_each(std::size_t bytes, const auto& take) const {
    for (int rank = 0; rank < team_.size(); ++rank) {
      if (rank != team_.rank()) receive(rank, bytes, [&](Input arrived) { take(rank, arrived); });
    }
  }

  // If the call fails, its verdict says so, and `take` is not called.
  [[gnu::always_inline]] void receive(int from, std::size_t bytes, const auto& take) const {
    const auto take_if_agreed = [&](const Header& header, Input payload) {
      if (header.signature != team_.signature_ || payload.size() != bytes) return false;
      take(payload);
      return true;
    };
    if (engine_.receive_at_once(team_.group_->peer(from), {team_.context_, from, team_.tag_},
                                take_if_agreed))
      return;
    const Scratch arrived = wait_for(from, bytes);
    if (!team_.has_failed()) take(arrived.bytes());
  }

  [[gnu::noinline]] Scratch wait_for(int from, std::size_t bytes) const {
    Scratch arrived = team_.scratch(bytes);
    Step step(team_, Receive{from, arrived.bytes()});
    engine_.block_until([&] { return step.await_ready(); },
                        [&](Needs& needs) { needs.push_back(team_.need()); });
    step.await_resume();
    return arrived;
  }

  const Team& team_;
  Engine& engine_;
};

}  // namespace troupe::collectives
