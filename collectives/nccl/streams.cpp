#include "collectives/nccl/streams.h"

#include "base/error.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

using device::Gpu;
using device::Instruction;
using device::Stream;

// The vote and the staged data share a context, so an end with the other kind of memory is noticed.
Communicator pair_for(NcclBackend& backend, const Resources& resources,
                      const StreamTransfer& transfer) {
  return backend.pair_with(
      *transfer.peer, internal_context(resources.communicator.context(), InternalUse::streams));
}

void check_peer(const Communicator& pair, const Member* peer) {
  for (const Failure* failure : {pair.failure(), peer->loss}) {
    if (failure != nullptr) throw failure->error();
  }
}

// On first need the two ends vote, and they keep to the outcome.
Task find_pair(NcclBackend& backend, Resources resources, StreamTransfer transfer, Gpu& gpu,
               std::shared_ptr<NcclCommunicator>& found) {
  const auto [entry, is_new] =
      resources.nccl_comms.for_stream_pairs.try_emplace({&gpu, transfer.peer->peer});
  std::shared_ptr<NcclCommunicator>& nccl_comm = entry->second;
  if (is_new && transfer.peer->peer != this_process) {
    Communicator pair = pair_for(backend, resources, transfer);
    FirstError first_error;
    const Team team(pair, first_error);
    NcclBackend::Eligibility eligibility =
        backend.check_eligibility(team, {&transfer.data, 1}, FallbackReason::none, true);
    co_await sum_votes(team, eligibility.vote);
    check_peer(pair, transfer.peer);
    if (first_error) {
      fail(ErrorClass::buffer,
           "rank {} of the world has passed host memory, but on a stream both ends must pass the "
           "same kind",
           transfer.peer->rank);
    }
    NcclCommunicators own;
    if (eligibility.vote.is_for_nccl())
      co_await backend.find_communicator(team, pair, own, eligibility, nccl_comm);
    backend.explain("message", eligibility.vote, true);
  }
  found = nccl_comm;
}

Task stage_transfer(NcclBackend& backend, Resources resources, StreamTransfer transfer) {
  Communicator pair = pair_for(backend, resources, transfer);
  FirstError first_error;
  const Team team(pair, first_error);
  if (transfer.sends) {
    co_await Step(team, Send{team.rank_at(1), transfer.data});
  } else {
    co_await Step(team, Receive{team.rank_at(1), transfer.data});
  }
  if (!first_error) co_return;
  check_peer(pair, transfer.peer);
  const Error error = as_error(first_error);
  fail(error.error_class(), "{}, and on a stream the same kind of memory", error.what());
}

Task launch_transfers(NcclBackend& backend, std::span<const NcclCommunicator::Order> orders,
                      std::span<const std::shared_ptr<NcclCommunicator>> nccl_comms,
                      Stream stream) {
  Gpu& gpu = orders.front().nccl_comm->gpu();
  LaunchLock::Guard guard;
  co_await backend.launch_lock_of(gpu).lock_for_stream(guard);
  const Stream side = orders.back().stream;
  if (side != stream) gpu.order_after(side, stream);
  co_await NcclCommunicator::launch(*orders.front().nccl_comm, orders);
  if (side != stream) gpu.order_after(stream, side);
  for (const std::shared_ptr<NcclCommunicator>& nccl_comm : nccl_comms) {
    if (nccl_comm) backend.watch(nccl_comm, stream);
  }
}

Task await_all(NcclBackend& /*pool*/, std::vector<Task> tasks) {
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
    if (buffer.empty()) continue;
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
  const device::Event event = gpu != nullptr ? device::Event(*gpu, stream) : device::Event();
  co_await Until(engine, [&] { return event.is_done(); });
}

Task route_transfers(NcclBackend& backend, Resources resources,
                     std::span<const StreamTransfer> transfers, Stream stream) {
  std::vector<Buffer> buffers;
  for (const StreamTransfer& transfer : transfers) buffers.push_back(transfer.data);
  Gpu* gpu = check_for_stream(buffers, stream);

  // Both peers are contacted at once, or the ranks of a ring would each wait for the next.
  std::array<std::shared_ptr<NcclCommunicator>, 2> nccl_comms;
  const bool has_one_peer = transfers.size() == 2 && transfers[0].peer == transfers[1].peer;
  std::vector<Task> setups;
  for (std::size_t index = 0; gpu != nullptr && index < (has_one_peer ? 1 : transfers.size());
       ++index)
    setups.push_back(find_pair(backend, resources, transfers[index], *gpu, nccl_comms.at(index)));
  co_await await_all(backend, std::move(setups));
  if (has_one_peer) nccl_comms[1] = nccl_comms[0];

  if (gpu != nullptr && has_one_peer && transfers[0].peer->peer == this_process &&
      transfers[0].data.size() == transfers[1].data.size()) {
    co_return gpu->start_copy(transfers[0].data, transfers[1].data, stream);
  }

  // NCCL runs two communicators' kernels side by side only on two streams.
  std::vector<NcclCommunicator::Order> orders;
  for (std::size_t index = 0; index < transfers.size(); ++index) {
    const StreamTransfer& each = transfers[index];
    NcclCommunicator* nccl_comm = nccl_comms.at(index).get();
    if (nccl_comm == nullptr) continue;
    orders.push_back({nccl_comm,
                      {each.sends ? Instruction::Kind::send : Instruction::Kind::receive, each.data,
                       each.data, 1 - nccl_comm->rank()},
                      orders.empty() || has_one_peer ? stream : gpu->nccl_stream()});
  }
  if (orders.size() < transfers.size()) co_await wait_for_stream(backend.engine(), gpu, stream);
  std::vector<Task> parts;
  for (std::size_t index = 0; index < transfers.size(); ++index) {
    if (!nccl_comms.at(index))
      parts.push_back(stage_transfer(backend, resources, transfers[index]));
  }
  if (!orders.empty()) parts.push_back(launch_transfers(backend, orders, nccl_comms, stream));
  co_await await_all(backend, std::move(parts));
}

}  // namespace troupe::collectives
