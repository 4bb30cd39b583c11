#include "collectives/device/route.h"

#include "collectives/device/streams.h"

namespace troupe::collectives {
namespace {

using device::Gpu;
using device::Instruction;
using device::Stream;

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
  if (stream) check_for_stream(buffers, *stream);
  Router::Stance stance = router.consider(team, buffers, plan.objection, stream.has_value());
  Ballot& ballot = stance.ballot;
  const bool has_device_memory = ballot.has_device_memory;
  const bool votes = needs_vote(access.communicator);
  if (!votes) ballot.object(Objection::no_gpu, access.communicator.group().peer(0));

  Slot::Lease lease;
  std::shared_ptr<Clique> clique;
  if (ballot.is_for_nccl() && stream) {
    co_await router.slot_of(*stance.gpu).lease_for_stream(lease);
    clique = access.cliques.for_streams[stance.gpu];
  } else if (ballot.is_for_nccl()) {
    co_await router.slot_of(*stance.gpu).try_to_lease(lease, Slot::Holder::collective);
    if (!lease) ballot.object(Objection::busy, team.engine().self());
  }
  if (votes && !clique) {
    ballot.most_bytes = plan.bytes();
    ballot.call_balance = plan.balance(team);
    co_await vote(team, ballot);
    if (team.has_failed()) co_return;
    if (!stream && ballot.most_bytes < Courier::large_bytes) ballot.object(Objection::small);
    if (ballot.is_for_nccl())
      co_await router.find_clique(team, access.communicator, access.cliques, stance, clique);
    if (clique && stream) access.cliques.for_streams[stance.gpu] = clique;
  }
  if (has_device_memory) router.explain(plan.name, ballot, stream.has_value());
  if (clique) co_return co_await follow(router, plan, clique, stream);

  lease.reset();
  if (stream) co_await wait_for_stream(team.engine(), stance.gpu, *stream);
  if (plan.on_host && votes && ballot.has_device_memory && ballot.call_balance == 0) {
    const Instruction& only = plan.instructions.front();
    co_await in_segments(team, only.input, only.output, plan.unit, plan.on_host);
  } else {
    co_await on_host(team);
  }
}

}  // namespace troupe::collectives
