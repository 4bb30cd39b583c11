#include "collectives/operation.h"

#include "collectives/messages/start.h"
#include "collectives/nccl/start.h"
#include "collectives/node/opening.h"

namespace troupe::collectives {
namespace {

// The block of `whole` for each of `count` ranks, as Sends or Receives.
template <typename Transfer>
std::vector<Transfer> each_block(const Operation& operation, const Buffer& whole, int count) {
  const Blocks blocks = operation.blocks_of(whole, count);
  std::vector<Transfer> transfers;
  transfers.reserve(static_cast<std::size_t>(count));
  for (int rank = 0; rank < count; ++rank) transfers.push_back({rank, blocks.of(rank)});
  return transfers;
}

[[gnu::always_inline]] inline Task start_on_back_end(const Team& team, const Resources& resources,
                                                     const Operation& operation) {
  Situation situation{.collective = operation.collective,
                      .bytes = operation.total_bytes(team.size()),
                      .ranks = team.size(),
                      .is_pairwise = operation.is_pairwise(),
                      .is_inter = team.is_inter()};
  if (operation.stream) {
    situation.memory = MemoryUse::stream;
  } else if (operation.has_device_buffer()) {
    situation.memory = MemoryUse::device;
  } else if (why_not_nccl(situation) == FallbackReason::none &&
             needs_vote(resources.communicator)) {
    situation.memory = MemoryUse::device_elsewhere;
  } else {
    return start_messages(team, operation);
  }
  if (choose(situation).backend() == Backend::nccl) return start_nccl(team, resources, operation);
  resources.backend.explain(name_of(operation.collective), {.fallback = why_not_nccl(situation)});
  return start_messages(team, operation);
}

// Whether no rank can finish it until all have begun.
bool waits_for_all(Collective collective) {
  using enum Collective;
  return collective == barrier || collective == allreduce || collective == allgather ||
         collective == alltoall || collective == reduce_scatter;
}

Task start_with_new_areas(Team team, Resources resources, const Operation& operation) {
  co_await open_areas(team);
  co_await start_on_back_end(team, resources, operation);
}

}  // namespace

bool Operation::lists_device_buffer() const {
  return std::ranges::any_of(parts->listed.sends, &Buffer::device_memory, &Send::data) ||
         std::ranges::any_of(parts->listed.receives, &Buffer::device_memory, &Receive::into);
}

Pattern Operation::direct_messages(const Team& team) const {
  using enum Collective;
  const int count = team.is_inter() ? team.across().size() : team.size();
  const auto own = static_cast<std::size_t>(team.rank());
  const bool is_root = role == Role::root;
  Pattern pattern = parts ? parts->listed : Pattern();
  auto& [sends, receives, is_in_place] = pattern;

  if (!parts && (collective == alltoall || (collective == scatter && is_root)))
    sends = each_block<Send>(*this, input, count);
  if (!is_pairwise() && receives.empty() &&
      (collective == alltoall || collective == allgather || (collective == gather && is_root)))
    receives = each_block<Receive>(*this, output, count);

  // The root of an intercommunicator has no block of its own.
  const bool has_own = !is_root || !team.is_inter();
  if (collective == gather && has_own) sends.push_back({root, input});
  if (collective == scatter && has_own) receives.push_back({root, output});
  if (collective == alltoall && !parts) is_in_place = !input.empty() && input == output;
  if (collective == allgather) {
    // A listed block may be contiguous where the same slice of the whole output is not.
    const bool is_own_in_place =
        !team.is_inter() && input == blocks_of(output, count).of(team.rank());
    for (int rank = 0; rank < count; ++rank)
      sends.push_back({rank, is_own_in_place ? receives[own].into : input});
  }

  // A block that is in place already needs no message.
  if (!team.is_inter() && (collective == gather || collective == scatter)) {
    const auto send = std::ranges::find(sends, team.rank(), &Send::to);
    const auto receive = std::ranges::find(receives, team.rank(), &Receive::from);
    if (send != sends.end() && receive != receives.end() && send->data == receive->into) {
      sends.erase(send);
      receives.erase(receive);
    }
  }
  if (stream) {  // As in NCCL, a rank with no data then takes no part.
    std::erase_if(sends, [](const Send& send) { return send.data.empty(); });
    std::erase_if(receives, [](const Receive& receive) { return receive.into.empty(); });
  }
  return pattern;
}

Task start(const Team& team, const Resources& resources, const Operation& operation) {
  const std::size_t bytes = operation.is_pairwise() ? 0 : operation.total_bytes(team.size());
  if (is_time_for_areas(team, bytes, waits_for_all(operation.collective))) [[unlikely]]
    return start_with_new_areas(team, resources, operation);
  return start_on_back_end(team, resources, operation);
}

}  // namespace troupe::collectives
