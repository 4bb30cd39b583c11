#include "collectives/device/streams.h"

#include "base/error.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

using device::Gpu;
using device::Instruction;
using device::Stream;

// The vote and the staged data share a context, so an end with the other kind of memory is noticed.
Communicator pair_for(Router& router, const Access& access, const StreamTransfer& transfer) {
  return router.pair_with(transfer.peer, aside_from(access.communicator.context(), Aside::streams));
}

void check_peer(const Communicator& pair, PeerId peer) {
  for (const Failure* failure : {pair.failure(), pair.engine().loss_of(peer)}) {
    if (failure != nullptr) throw failure->error();
  }
}

// On first need the two ends vote, and they keep to the outcome.
Task find_pair(Router& router, Access access, StreamTransfer transfer, Gpu& gpu,
               std::shared_ptr<Clique>& found) {
  const auto [entry, is_new] = access.cliques.for_stream_pairs.try_emplace({&gpu, transfer.peer});
  std::shared_ptr<Clique>& clique = entry->second;
  if (is_new && transfer.peer != access.communicator.self()) {
    Communicator pair = pair_for(router, access, transfer);
    Verdict verdict;
    const Team team(pair, verdict);
    Router::Stance stance = router.consider(team, {&transfer.data, 1}, Objection::none, true);
    co_await vote(team, stance.ballot);
    check_peer(pair, transfer.peer);
    if (verdict) {
      fail(ErrorClass::buffer,
           "rank {} of the world has passed host memory, but on a stream both ends must pass the "
           "same kind",
           rank_of(transfer.peer));
    }
    Cliques own;
    if (stance.ballot.is_for_nccl()) co_await router.find_clique(team, pair, own, stance, clique);
    router.explain("message", stance.ballot, true);
  }
  found = clique;
}

Task stage_transfer(Router& router, Access access, StreamTransfer transfer) {
  Communicator pair = pair_for(router, access, transfer);
  Verdict verdict;
  const Team team(pair, verdict);
  if (transfer.sends) {
    co_await Step(team, Send{team.rank_at(1), transfer.data});
  } else {
    co_await Step(team, Receive{team.rank_at(1), transfer.data});
  }
  if (!verdict) co_return;
  check_peer(pair, transfer.peer);
  const Error error = as_error(verdict);
  fail(error.error_class(), "{}, and on a stream the same kind of memory", error.what());
}

Task launch_transfers(Router& router, std::span<const Clique::Order> orders,
                      std::span<const std::shared_ptr<Clique>> cliques, Stream stream) {
  Gpu& gpu = orders.front().clique->gpu();
  Slot::Lease lease;
  co_await router.slot_of(gpu).lease_for_stream(lease);
  const Stream side = orders.back().stream;
  if (side != stream) gpu.order_after(side, stream);
  co_await Clique::launch(*orders.front().clique, orders);
  if (side != stream) gpu.order_after(stream, side);
  for (const std::shared_ptr<Clique>& clique : cliques) {
    if (clique) router.watch(clique, stream);
  }
}

Task await_all(Router& /*pool*/, std::vector<Task> tasks) {
  std::exception_ptr failure;
  for (const Task& task : tasks) {
    try {
      co_await task;
    } catch (...) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

Gpu* check_for_stream(std::span<const Buffer> buffers, Stream stream) {
  std::set<Gpu*> gpus;
  for (const Buffer& buffer : buffers) {
    if (buffer.size() == 0) continue;
    if (!buffer.is_contiguous())
      fail(ErrorClass::type, "a buffer is not contiguous, but on a stream must be; pack it first");
    gpus.insert(Gpu::Memory::of(buffer) ? &Gpu::Memory::of(buffer)->gpu : nullptr);
  }
  if (gpus.size() > 1) {
    fail(ErrorClass::buffer,
         "the buffers are in different places, but on a stream must all be on one GPU, or all on "
         "the host");
  }
  Gpu* gpu = gpus.empty() ? nullptr : *gpus.begin();
  // NCCL launches from a thread of its own, where that handle would name another stream.
  if (gpu != nullptr && stream == device::per_thread_stream())
    fail(ErrorClass::argument,
         "the stream is cudaStreamPerThread, but must not be; create one, or pass 0");
  if (gpu != nullptr && Gpu::Current(*gpu)->is_capturing(stream))
    fail(ErrorClass::argument, "the stream is being captured in a graph, but must not be");
  return gpu;
}

Task wait_for_stream(Engine& engine, Gpu* gpu, Stream stream) {
  const device::Mark mark = gpu != nullptr ? device::Mark(*gpu, stream) : device::Mark();
  co_await Until(engine, [&] { return mark.is_done(); });
}

Task route_transfers(Router& router, Access access, std::span<const StreamTransfer> transfers,
                     Stream stream) {
  std::vector<Buffer> buffers;
  for (const StreamTransfer& transfer : transfers) buffers.push_back(transfer.data);
  Gpu* gpu = check_for_stream(buffers, stream);

  // Two ends are met at once, or the ranks of a ring would each wait for the next.
  std::array<std::shared_ptr<Clique>, 2> cliques;
  const bool has_one_peer = transfers.size() == 2 && transfers[0].peer == transfers[1].peer;
  std::vector<Task> meetings;
  for (std::size_t index = 0; gpu != nullptr && index < (has_one_peer ? 1 : transfers.size());
       ++index)
    meetings.push_back(find_pair(router, access, transfers[index], *gpu, cliques.at(index)));
  co_await await_all(router, std::move(meetings));
  if (has_one_peer) cliques[1] = cliques[0];

  if (gpu != nullptr && has_one_peer && transfers[0].peer == access.communicator.self() &&
      transfers[0].data.size() == transfers[1].data.size()) {
    co_return gpu->start_copy(transfers[0].data, transfers[1].data, stream);
  }

  // NCCL runs two communicators' kernels side by side only on two streams.
  std::vector<Clique::Order> orders;
  for (std::size_t index = 0; index < transfers.size(); ++index) {
    const StreamTransfer& each = transfers[index];
    Clique* clique = cliques.at(index).get();
    if (clique == nullptr) continue;
    orders.push_back({clique,
                      {each.sends ? Instruction::Kind::send : Instruction::Kind::receive, each.data,
                       each.data, 1 - clique->rank()},
                      orders.empty() || has_one_peer ? stream : gpu->nccl_stream()});
  }
  if (orders.size() < transfers.size()) co_await wait_for_stream(router.engine(), gpu, stream);
  std::vector<Task> parts;
  for (std::size_t index = 0; index < transfers.size(); ++index) {
    if (!cliques.at(index)) parts.push_back(stage_transfer(router, access, transfers[index]));
  }
  if (!orders.empty()) parts.push_back(launch_transfers(router, orders, cliques, stream));
  co_await await_all(router, std::move(parts));
}

}  // namespace troupe::collectives
