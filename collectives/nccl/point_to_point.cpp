// The device protocol, for a large message from a GPU, once the engine has matched it. Its two ends
// vote, take their launch locks, and hand the payload to NCCL. Failing that, they stage it.
#include <algorithm>

#include "collectives/nccl/backend.h"
#include "collectives/nccl/staging.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

// Each NCCL communicator takes tens of megabytes of its GPU's memory.
constexpr std::ptrdiff_t most_pairs = 32;

}  // namespace

// The request names a context of the message's own, on which its two ends go on as a pair.
bool NcclBackend::start(const Route& /*route*/, Outgoing& outgoing) {
  auto& send = static_cast<SendRequest&>(outgoing);
  const Member& to = *send.member;
  const Context context = derive_context(engine_.peers.own_card().identity, ++transfer_count_);
  post_request(to, send, {.bytes = send.payload.size(), .key = context});
  run_in_background(*to.world, carry(pair_with(to, context), send, {send.payload}, true,
                                     send.header.envelope.context));
  return true;
}

bool NcclBackend::get(const Route& /*route*/, rendezvous::Incoming& incoming) {
  auto& receive = static_cast<ReceiveRequest&>(incoming);
  const Member& from = *receive.member;
  run_in_background(*from.world, carry(pair_with(from, receive.request.key), receive,
                                       receive.destination, false, receive.matched.context));
  return true;
}

void NcclBackend::explain_absence(const Route& route, const Envelope& envelope) const {
  if (route.peer != this_process && !is_for_collectives(envelope.context))
    explain("message", {.vetoing_rank = static_cast<const Member&>(route).rank,
                        .fallback = FallbackReason::host_memory});
}

Task NcclBackend::carry(Communicator pair, Request& request, Destination payload, bool sends,
                        Context context) {
  bool has_left_transport = sends;
  co_await Until(engine_, [&] { return std::exchange(has_left_transport, true); });
  // A collective that sends messages has already decided against NCCL, so those are staged.
  const Task moving = move_payload(pair, payload, sends, !is_for_collectives(context));
  try {
    co_await moving;
  } catch (...) {
    note_failure(pair.world(), as_error(std::current_exception()));
  }
  engine_.messaging.finish(request, moving.failure() ||
                                        pair.world().failure_of(context) != nullptr ||
                                        request.member->is_cut_off);
}

Task NcclBackend::move_payload(Communicator& pair, Destination payload, bool sends,
                               bool is_user_message) {
  Buffer& data = payload.buffer;
  FirstError first_error;
  const Team team(pair, first_error);
  const int other = 1 - team.rank();
  Eligibility eligibility = check_eligibility(
      team, {&data, 1}, is_user_message ? FallbackReason::none : FallbackReason::no_such_collective,
      false);
  RouteVote& vote = eligibility.vote;
  vote.fewest_bytes = data.size();
  co_await sum_votes(team, vote);
  if (first_error) co_return;
  data = data.slice(0, vote.fewest_bytes);  // The receiver may have too little room.
  if (data.size() < rendezvous::fewest_device_bytes) vote.veto(FallbackReason::small);

  LaunchLock::Guard guard;
  std::shared_ptr<NcclCommunicator> nccl_comm;
  if (vote.is_for_nccl()) co_await lock_both_ends(team, eligibility, guard);
  if (vote.is_for_nccl()) co_await find_communicator(team, pair, pairs_, eligibility, nccl_comm);
  if (is_user_message) explain("message", vote);
  if (nccl_comm) {
    using Kind = device::Instruction::Kind;
    const NcclCommunicator::Order half{nccl_comm.get(),
                                       {sends ? Kind::send : Kind::receive, data, data, other},
                                       eligibility.gpu->nccl_stream()};
    co_await NcclCommunicator::launch(*nccl_comm, {&half, 1});
    co_await nccl_comm->finish();
  } else {
    guard.reset();
    const Task staging =
        sends ? staged_send(team, data, other) : staged_receive(team, payload, other);
    co_await staging;
  }
}

// Every pair locks its two processes in the same global order, so waiting pairs form no cycle.
Task NcclBackend::lock_both_ends(Team team, Eligibility& eligibility, LaunchLock::Guard& guard) {
  RouteVote& vote = eligibility.vote;
  const Buffer vote_bytes(&vote, sizeof vote);
  if (team.rank() == 1) co_await Step(team, Receive{0, vote_bytes});
  if (vote.is_for_nccl()) {
    co_await launch_lock_of(*eligibility.gpu).try_lock(guard, LaunchLock::Holder::message);
    const auto pair_count = std::ranges::count_if(pairs_.by_device_set, [&](const auto& entry) {
      return entry.second && !entry.second->has_failed() && &entry.second->gpu() == eligibility.gpu;
    });
    if (!guard) vote.veto(FallbackReason::busy, team.rank_in_world());
    if (pair_count >= most_pairs && !pairs_.by_device_set.contains(vote.device_set))
      vote.veto(FallbackReason::too_many_pairs, team.rank_in_world());
  }
  co_await Step(team, Send{1 - team.rank(), vote_bytes});
  if (team.rank() == 0) co_await Step(team, Receive{1, vote_bytes});
}

}  // namespace troupe::collectives
