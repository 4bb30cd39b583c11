// A large message from a GPU, once the engine has matched it. Its two ends vote, lease their slots,
// and hand the payload to NCCL. Failing that, they stage it.
#include <algorithm>

#include "collectives/device/router.h"
#include "collectives/device/segments.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

// Each NCCL communicator takes tens of megabytes of its GPU's memory.
constexpr std::ptrdiff_t most_pairs = 32;

}  // namespace

void Router::send(PeerId peer, SendRequest& send, Context meeting) {
  run_in_background(world_of(peer), carry(pair_with(peer, meeting), send, send.payload, true,
                                          send.header.envelope.context));
}

void Router::fetch(PeerId peer, ReceiveRequest& receive, Context meeting) {
  run_in_background(world_of(peer),
                    carry(pair_with(peer, meeting), receive, receive.destination.buffer, false,
                          receive.matched.context));
}

void Router::explain_fetch(PeerId peer, const Envelope& envelope) const {
  if (peer != engine_.self_in(world_of(peer)) && !is_for_collectives(envelope.context))
    explain("message", {.objector = rank_of(peer), .objection = Objection::host_memory});
}

Task Router::carry(Communicator pair, Request& request, Buffer data, bool sends, Context context) {
  bool has_left_transport = sends;
  co_await Until(engine_, [&] { return std::exchange(has_left_transport, true); });
  // A step of a collective is staged, as that collective has been.
  const Task moving = move_payload(pair, data, sends, !is_for_collectives(context));
  try {
    co_await moving;
  } catch (...) {
    note_failure(pair.world(), as_error(std::current_exception()));
  }
  request.peer = pair.group().peer(1 - pair.rank());
  engine_.finish(request, moving.failure() ||
                              engine_.failure_of(pair.world(), context) != nullptr ||
                              engine_.loss_of(request.peer) != nullptr);
}

Task Router::move_payload(Communicator& pair, Buffer data, bool sends, bool is_alone) {
  Verdict verdict;
  const Team team(pair, verdict);
  const int other = 1 - team.rank();
  Stance stance =
      consider(team, {&data, 1}, is_alone ? Objection::none : Objection::no_such_collective, false);
  Ballot& ballot = stance.ballot;
  ballot.fewest_bytes = data.size();
  co_await vote(team, ballot);
  if (verdict) co_return;
  data = data.slice(0, ballot.fewest_bytes);  // The receiver may have too little room.
  if (data.size() < large_bytes) ballot.object(Objection::small);

  Slot::Lease lease;
  std::shared_ptr<Clique> clique;
  if (ballot.is_for_nccl()) co_await lease_both_slots(team, stance, lease);
  if (ballot.is_for_nccl()) co_await find_clique(team, pair, pairs_, stance, clique);
  if (is_alone) explain("message", ballot);
  if (clique) {
    using Kind = device::Instruction::Kind;
    const Clique::Order half{clique.get(),
                             {sends ? Kind::send : Kind::receive, data, data, other},
                             stance.gpu->nccl_stream()};
    co_await Clique::launch(*clique, {&half, 1});
    co_await clique->finish();
  } else {
    lease.reset();
    const Task staging = (sends ? staged_send : staged_receive)(team, data, other);
    co_await staging;
  }
}

// Every pair leases in one order of processes, so those that wait for each other form no circle.
Task Router::lease_both_slots(Team team, Stance& stance, Slot::Lease& lease) {
  Ballot& ballot = stance.ballot;
  const Buffer news(&ballot, sizeof ballot);
  if (team.rank() == 1) co_await Step(team, Receive{0, news});
  if (ballot.is_for_nccl()) {
    co_await slot_of(*stance.gpu).try_to_lease(lease, Slot::Holder::message);
    const auto pair_count = std::ranges::count_if(pairs_.by_seating, [&](const auto& entry) {
      return entry.second && !entry.second->has_failed() && &entry.second->gpu() == stance.gpu;
    });
    if (!lease) ballot.object(Objection::busy, team.rank_in_world());
    if (pair_count >= most_pairs && !pairs_.by_seating.contains(ballot.seating))
      ballot.object(Objection::too_many_pairs, team.rank_in_world());
  }
  co_await Step(team, Send{1 - team.rank(), news});
  if (team.rank() == 0) co_await Step(team, Receive{1, news});
}

}  // namespace troupe::collectives
