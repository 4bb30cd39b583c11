#include "collectives/nccl/start.h"

#include "collectives/messages/segments.h"
#include "collectives/messages/start.h"
#include "collectives/nccl/plan.h"
#include "collectives/nccl/staging.h"
#include "collectives/nccl/streams.h"

namespace troupe::collectives {
namespace {

using device::Gpu;
using device::Instruction;
using device::Stream;

Task lock_or_veto(const Team& team, NcclBackend& backend, NcclBackend::Eligibility& eligibility,
                  LaunchLock::Guard& guard) {
  co_await backend.launch_lock_of(*eligibility.gpu).try_lock(guard, LaunchLock::Holder::collective);
  if (!guard) eligibility.vote.veto(FallbackReason::busy, team.rank_in_world());
}

// If the vote ends for NCCL, every rank holds its launch lock. A call on a stream holds it already.
Task decide(Team team, NcclBackend& backend, const Plan& plan,
            NcclBackend::Eligibility& eligibility, LaunchLock::Guard& guard) {
  RouteVote& vote = eligibility.vote;
  const bool is_on_stream = guard != nullptr;
  if (vote.is_for_nccl() && !is_on_stream && team.is_blocking())
    co_await lock_or_veto(team, backend, eligibility, guard);
  vote.most_bytes = plan.bytes();
  vote.call_balance = plan.balance(team);
  co_await sum_votes(team, vote);
  if (!is_on_stream && vote.most_bytes < rules::fewest_bytes_for_nccl)
    vote.veto(FallbackReason::small);
  if (!vote.is_for_nccl() || guard || team.has_failed()) co_return;

  // The program goes on after a non-blocking call, and may need the lock before the other ranks
  // can reach this call. So it is taken only now that they have, which needs a second vote.
  NcclBackend::Eligibility second{.gpu = eligibility.gpu};
  co_await lock_or_veto(team, backend, second, guard);
  co_await sum_votes(team, second.vote);
  vote.veto(second.vote.fallback, second.vote.vetoing_rank);
}

// Call it with the launch lock held.
Task follow(NcclBackend& backend, const Plan& plan, std::shared_ptr<NcclCommunicator> nccl_comm,
            std::optional<Stream> given) {
  Gpu& gpu = nccl_comm->gpu();
  const Stream stream = given.value_or(gpu.nccl_stream());
  std::vector<NcclCommunicator::Order> orders;
  for (const Instruction& each : plan.instructions) {
    if (each.input.size() + each.output.size() > 0)
      orders.push_back({nccl_comm.get(), each, stream});
  }
  co_await NcclCommunicator::launch(*nccl_comm, orders);
  if (plan.local_from != plan.local_to) gpu.start_copy(plan.local_from, plan.local_to, stream);
  if (given) co_return backend.watch(std::move(nccl_comm), stream);
  co_await nccl_comm->finish();
}

}  // namespace

Task start_nccl(Team team, Resources resources, const Operation& operation) {
  const Plan plan = plan_for(team, operation);
  const std::optional<Stream> stream = operation.stream;
  NcclBackend& backend = resources.backend;
  const std::vector<Buffer> buffers = plan.buffers();
  Gpu* const stream_gpu = stream ? check_for_stream(buffers, *stream) : nullptr;
  const auto& for_streams = resources.nccl_comms.for_streams;
  // Calls on streams vote only until they have an NCCL communicator. After that a rank with no data
  // can return, although it cannot tell whether the others' data is on the host or on GPUs.
  const bool is_settled = stream && !for_streams.empty();
  if (is_settled && plan.bytes() == 0) co_return;

  NcclBackend::Eligibility eligibility =
      backend.check_eligibility(team, buffers, plan.fallback, stream.has_value());
  RouteVote& vote = eligibility.vote;
  const bool has_device_memory = vote.has_device_memory;
  if (!needs_vote(resources.communicator))
    vote.veto(FallbackReason::no_gpu, resources.communicator.partner(0).rank);
  const bool is_new = !is_settled || (vote.is_for_nccl() && !for_streams.contains(eligibility.gpu));
  const bool votes = is_new && needs_vote(resources.communicator);

  LaunchLock::Guard guard;
  std::shared_ptr<NcclCommunicator> nccl_comm;
  if (vote.is_for_nccl() && stream)
    co_await backend.launch_lock_of(*eligibility.gpu).lock_for_stream(guard);
  if (votes) co_await decide(team, backend, plan, eligibility, guard);
  if (team.has_failed()) co_return;
  if (vote.is_for_nccl() && votes) {
    co_await backend.find_communicator(team, resources.communicator, resources.nccl_comms,
                                       eligibility, nccl_comm);
    if (nccl_comm && stream) resources.nccl_comms.for_streams[eligibility.gpu] = nccl_comm;
  } else if (vote.is_for_nccl()) {
    nccl_comm = for_streams.at(eligibility.gpu);
  }
  if (team.has_failed()) co_return;
  if (has_device_memory) backend.explain(name_of(operation.collective), vote, stream.has_value());
  if (nccl_comm) co_return co_await follow(backend, plan, nccl_comm, stream);

  guard.reset();
  if (stream) co_await wait_for_stream(team.engine(), stream_gpu, *stream);
  // The vote has told every rank that some data is on a GPU, so all cut it into the same segments.
  const bool is_elementwise =
      operation.collective == Collective::reduce || operation.collective == Collective::allreduce;
  if (!is_elementwise || !votes || !vote.has_device_memory || vote.call_balance != 0)
    co_return co_await start_messages(team, operation);
  const Task staging =
      stage_in_segments(team, operation.input, operation.output, operation.reduction.element_bytes,
                        [&operation](const Team& all, const Buffer& input, const Buffer& output) {
                          return reduce_segment(all, operation, input, output);
                        });
  co_await staging;
}

}  // namespace troupe::collectives
