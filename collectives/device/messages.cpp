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
  run_in_background(carry(pair_with(peer, meeting), send.payload, &send, nullptr));
}

void Router::fetch(PeerId peer, ReceiveRequest& receive, Context meeting) {
  run_in_background(carry(pair_with(peer, meeting), receive.destination.buffer, nullptr, &receive));
}

void Router::explain_fetch(PeerId peer, const Envelope& envelope) const {
  if (peer != engine_.self() && !is_for_collectives(envelope.context))
    explain("message", {.objector = peer, .objection = Objection::host_memory});
}

Task Router::carry(Communicator pair, Buffer data, SendRequest* send, ReceiveRequest* receive) {
  bool has_left_transport = send != nullptr;
  co_await Until(engine_, [&] { return std::exchange(has_left_transport, true); });

  Verdict verdict;
  const Team team(pair, verdict);
  const int other = 1 - team.rank();
  // A step of a collective is staged, as that collective has been.
  const bool is_alone =
      !is_for_collectives((send ? send->header.envelope : receive->matched).context);
  Stance stance =
      consider(team, {&data, 1}, is_alone ? Objection::none : Objection::no_such_collective, false);
  Ballot& ballot = stance.ballot;
  ballot.fewest_bytes = data.size();
  co_await vote(team, ballot);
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
                             {send != nullptr ? Kind::send : Kind::receive, data, data, other},
                             stance.gpu->nccl_stream()};
    co_await Clique::launch(*clique, {&half, 1});
    co_await clique->finish();
  } else {
    lease.reset();
    const Task staging = (send != nullptr ? staged_send : staged_receive)(team, data, other);
    co_await staging;
  }
  send != nullptr ? engine_.on_sent(*send) : engine_.on_fetched(*receive);
}

// Every pair leases in one order of processes, so those that wait for each other form no circle.
Task Router::lease_both_slots(Team team, Stance& stance, Slot::Lease& lease) {
  Ballot& ballot = stance.ballot;
  const Buffer news(&ballot, sizeof ballot);
  if (team.rank() == 1) co_await Step(team, Receive{0, news});
  if (ballot.is_for_nccl()) {
    co_await slot_of(*stance.gpu).try_to_lease(lease, Slot::Holder::message);
    const auto pair_count = std::ranges::count_if(pairs_.by_seating, [&](const auto& entry) {
      return entry.second && &entry.second->gpu() == stance.gpu;
    });
    if (!lease) ballot.object(Objection::busy, engine_.self());
    if (pair_count >= most_pairs && !pairs_.by_seating.contains(ballot.seating))
      ballot.object(Objection::too_many_pairs, engine_.self());
  }
  co_await Step(team, Send{1 - team.rank(), news});
  if (team.rank() == 0) co_await Step(team, Receive{1, news});
}

}  // namespace troupe::collectives
