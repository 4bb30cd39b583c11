#include "collectives/device/route.h"

#include "collectives/device/streams.h"

namespace troupe::collectives {
namespace {

using device::Gpu;
using device::Instruction;
using device::Stream;

Task try_to_lease(const Team& team, Router& router, Router::Stance& stance, Slot::Lease& lease) {
  co_await router.slot_of(*stance.gpu).try_to_lease(lease, Slot::Holder::collective);
  if (!lease) stance.ballot.object(Objection::busy, team.rank_in_world());
}

// If the ballot is then for NCCL, every rank holds its slot. A call on a stream brings its lease.
Task decide(Team team, Router& router, const Plan& plan, Router::Stance& stance,
            Slot::Lease& lease) {
  Ballot& ballot = stance.ballot;
  const bool is_on_stream = lease != nullptr;
  if (ballot.is_for_nccl() && !is_on_stream && team.is_blocking())
    co_await try_to_lease(team, router, stance, lease);
  ballot.most_bytes = plan.bytes();
  ballot.call_balance = plan.balance(team);
  co_await vote(team, ballot);
  if (!is_on_stream && ballot.most_bytes < Courier::large_bytes) ballot.object(Objection::small);
  if (!ballot.is_for_nccl() || lease || team.has_failed()) co_return;

  // The program goes on after a non-blocking call, and may need the slot in order to get the other
  // ranks here. So it is leased only now that they are, and that takes a second vote.
  Router::Stance second{.gpu = stance.gpu};
  co_await try_to_lease(team, router, second, lease);
  co_await vote(team, second.ballot);
  ballot.object(second.ballot.objection, second.ballot.objector);
}

// With the slot held.
Task follow(Router& router, const Plan& plan, std::shared_ptr<Clique> clique,
            std::optional<Stream> given) {
  Gpu& gpu = clique->gpu();
  const Stream stream = given.value_or(gpu.nccl_stream());
  std::vector<Clique::Order> orders;
  for (const Instruction& each : plan.instructions) {
    if (each.input.size() + each.output.size() > 0) orders.push_back({clique.get(), each, stream});
  }
  co_await Clique::launch(*clique, orders);
  if (plan.leftover != plan.leftover_place)
    gpu.start_copy(plan.leftover, plan.leftover_place, stream);
  if (given) co_return router.watch(std::move(clique), stream);
  co_await clique->finish();
}

}  // namespace

Task route_collective(Team team, Access access, const Plan& plan, const Start& on_host,
                      std::optional<Stream> stream) {
  Router& router = access.router;
  const std::vector<Buffer> buffers = plan.buffers();
  Gpu* const stream_gpu = stream ? check_for_stream(buffers, *stream) : nullptr;
  const auto& for_streams = access.cliques.for_streams;
  // A rank with no data cannot tell whether the others have theirs on the host or on GPUs. Once
  // calls on streams have a clique, it need not: neither kind then votes, or sends it anything.
  const bool is_settled = stream && !for_streams.empty();
  if (is_settled && plan.bytes() == 0) co_return;

  Router::Stance stance = router.consider(team, buffers, plan.objection, stream.has_value());
  Ballot& ballot = stance.ballot;
  const bool has_device_memory = ballot.has_device_memory;
  if (!needs_vote(access.communicator))
    ballot.object(Objection::no_gpu, rank_of(access.communicator.group().peer(0)));
  const bool is_new = !is_settled || (ballot.is_for_nccl() && !for_streams.contains(stance.gpu));
  const bool votes = is_new && needs_vote(access.communicator);

  Slot::Lease lease;
  std::shared_ptr<Clique> clique;
  if (ballot.is_for_nccl() && stream) co_await router.slot_of(*stance.gpu).lease_for_stream(lease);
  if (votes) co_await decide(team, router, plan, stance, lease);
  if (team.has_failed()) co_return;
  if (ballot.is_for_nccl() && votes) {
    co_await router.find_clique(team, access.communicator, access.cliques, stance, clique);
    if (clique && stream) access.cliques.for_streams[stance.gpu] = clique;
  } else if (ballot.is_for_nccl()) {
    clique = for_streams.at(stance.gpu);
  }
  if (team.has_failed()) co_return;
  if (has_device_memory) router.explain(plan.name, ballot, stream.has_value());
  if (clique) co_return co_await follow(router, plan, clique, stream);

  lease.reset();
  if (stream) co_await wait_for_stream(team.engine(), stream_gpu, *stream);
  if (plan.on_host && votes && ballot.has_device_memory && ballot.call_balance == 0) {
    const Instruction& only = plan.instructions.front();
    co_await in_segments(team, only.input, only.output, plan.unit, plan.on_host);
  } else {
    co_await on_host(team);
  }
}

}  // namespace troupe::collectives
