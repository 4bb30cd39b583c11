// The stand-in for NCCL: turning calls into the messages of a group.
#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "device/stand_ins/communicator.h"

namespace stand_in {
namespace {

using enum Signature::Call;

thread_local int group_depth = 0;
thread_local ncclResult_t group_result = ncclSuccess;
thread_local std::vector<Kernel> group;

// Calls `use` with a value of the type, and one of the type that its arithmetic is done in.
void with_type(ncclDataType_t type, auto use) {
  if (type == ncclInt8) use(std::int8_t(), float());
  if (type == ncclUint8) use(std::uint8_t(), unsigned());
  if (type == ncclInt32) use(std::int32_t(), std::int64_t());
  if (type == ncclUint32) use(std::uint32_t(), std::uint64_t());
  if (type == ncclInt64) use(std::int64_t(), std::int64_t());
  if (type == ncclUint64) use(std::uint64_t(), std::uint64_t());
  if (type == ncclFloat16) use(__half(), float());
  if (type == ncclBfloat16) use(__nv_bfloat16(), float());
  if (type == ncclFloat32) use(float(), float());
  if (type == ncclFloat64) use(double(), double());
}

void combine(const Signature& signature, const std::byte* other, std::byte* result) {
  with_type(signature.type, [&]<typename Value, typename Wide>(Value, Wide) {
    for (std::size_t index = 0; index < signature.count; ++index) {
      Value& target = reinterpret_cast<Value*>(result)[index];
      const auto left = static_cast<Wide>(target);
      const auto right = static_cast<Wide>(reinterpret_cast<const Value*>(other)[index]);
      const std::array<Wide, 4> outcomes{left + right,
                                         signature.operation == ncclProd ? left * right : left,
                                         std::max(left, right), std::min(left, right)};
      target = static_cast<Value>(outcomes.at(signature.operation));
    }
  });
}

// Adds one call to the group.
class Builder {
 public:
  Builder(ncclComm& communicator, CUstream stream, const Signature& signature)
      : rank(communicator.rank),
        size(communicator.size),
        bytes(signature.count * size_of(signature.type)),
        communicator_(communicator),
        signature_(signature) {
    const auto is_it = [&](const Kernel& kernel) {
      return kernel.communicator.get() == &communicator && kernel.stream == stream;
    };
    if (std::ranges::none_of(group, is_it))
      group.push_back({communicator.shared_from_this(), stream});
    kernel_ = &*std::ranges::find_if(group, is_it);
  }

  std::byte* reach(const void* buffer, int blocks = 1) const {
    std::byte* contents =
        stand_in_reach(buffer, bytes * static_cast<std::size_t>(blocks), communicator_.gpu);
    if (contents == nullptr && bytes > 0)
      group_result = complain(ncclInvalidArgument, "a buffer is not on the communicator's GPU");
    return contents;
  }
  std::byte* block(std::byte* whole, int index) const {
    return whole + bytes * static_cast<std::size_t>(index);
  }

  // Two buffers may overlap only as NCCL's in-place calls do.
  void check_overlap(std::byte* part, std::byte* whole, int blocks) const {
    if (part + bytes > whole && part < block(whole, blocks) &&
        part != block(whole, blocks > 1 ? rank : 0))
      group_result = complain(ncclInvalidArgument, "the buffers overlap, but not in place");
  }

  void pass(bool sends, int peer, std::byte* data) {
    kernel_->messages.push_back({&communicator_.mailbox(peer, sends, signature_.call != send),
                                 sends, peer, signature_, data, bytes});
  }

  // Takes every rank's operand, and then reduces them into `result`, the last rank's first.
  void reduce_into(std::byte* result) {
    const auto operands =
        std::make_shared<std::vector<std::byte>>(bytes * static_cast<std::size_t>(size));
    for (int peer = 0; peer < size; ++peer) pass(false, peer, block(operands->data(), peer));
    kernel_->last_steps.emplace_back([=, signature = signature_, bytes = bytes] {
      std::memcpy(result, operands->data() + operands->size() - bytes, bytes);
      for (std::size_t offset = 0; offset + bytes < operands->size(); offset += bytes)
        combine(signature, &(*operands)[offset], result);
    });
  }

  const int rank;
  const int size;
  const std::size_t bytes;

 private:
  ncclComm& communicator_;
  Signature signature_;
  Kernel* kernel_;
};

ncclResult_t check_call(ncclComm_t communicator, CUstream stream, const Signature& signature,
                        int peer) {
  int gpu = 0;
  if (cuCtxGetDevice(&gpu) != CUDA_SUCCESS)
    return complain(ncclUnhandledCudaError, "no context is current");
  if (gpu != communicator->gpu || stand_in_gpu_of(stream) != gpu)
    return complain(ncclUnhandledCudaError, "the context or the stream is another GPU's");
  if (!communicator->has_joined || !advance(*communicator))
    return complain(ncclInvalidUsage, "the last call is still in progress");
  if (size_of(signature.type) == 0 || signature.operation > ncclMin)
    return complain(ncclInvalidArgument, "there is no such type or operation");
  if (peer < 0 || peer >= communicator->size)
    return complain(ncclInvalidArgument, "there is no such rank");
  return communicator->state;
}

ncclResult_t add(ncclComm_t communicator, CUstream stream, const Signature& signature, int peer,
                 auto build) {
  ncclGroupStart();
  if (group_result == ncclSuccess) group_result = check_call(communicator, stream, signature, peer);
  if (group_result == ncclSuccess) build(Builder(*communicator, stream, signature));
  return ncclGroupEnd();
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
  std::size_t size = 0;
  with_type(type, [&](auto value, auto /*wide*/) { size = sizeof value; });
  return size;
}

}  // namespace stand_in

using namespace stand_in;

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--group_depth > 0) return group_result;
  std::vector<Kernel> kernels = std::exchange(group, {});
  if (group_result != ncclSuccess || kernels.empty())
    return std::exchange(group_result, ncclSuccess);
  const std::shared_ptr<ncclComm> communicator = kernels.front().communicator;
  submit(std::move(kernels));
  while (communicator->is_blocking && !advance(*communicator)) std::this_thread::yield();
  return communicator->is_blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add(communicator, stream, {send, count, type}, peer,
             [&](Builder call) { call.pass(true, peer, call.reach(data)); });
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add(communicator, stream, {send, count, type}, peer,
             [&](Builder call) { call.pass(false, peer, call.reach(data)); });
}

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t communicator, cudaStream_t stream) {
  return add(communicator, stream, {broadcast, count, type, ncclSum, root}, root,
             [&](Builder call) {
               for (int peer = 0; call.rank == root && peer < call.size; ++peer)
                 call.pass(true, peer, call.reach(input));
               call.pass(false, root, call.reach(output));
             });
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return add(communicator, stream, {allgather, count, type}, 0, [&](Builder call) {
    std::byte* all = call.reach(output, call.size);
    call.check_overlap(call.reach(input), all, call.size);
    for (int peer = 0; peer < call.size; ++peer) {
      call.pass(true, peer, call.reach(input));
      call.pass(false, peer, call.block(all, peer));
    }
  });
}

ncclResult_t ncclReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t communicator,
                        cudaStream_t stream) {
  return add(communicator, stream, {reduce, count, type, operation, root}, root, [&](Builder call) {
    call.pass(true, root, call.reach(input));
    if (call.rank != root) return;
    call.check_overlap(call.reach(output), call.reach(input), 1);
    call.reduce_into(call.reach(output));
  });
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  return add(communicator, stream, {allreduce, count, type, operation}, 0, [&](Builder call) {
    call.check_overlap(call.reach(output), call.reach(input), 1);
    for (int peer = 0; peer < call.size; ++peer) call.pass(true, peer, call.reach(input));
    call.reduce_into(call.reach(output));
  });
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t operation, ncclComm_t communicator,
                               cudaStream_t stream) {
  return add(communicator, stream, {reduce_scatter, count, type, operation}, 0, [&](Builder call) {
    std::byte* all = call.reach(input, call.size);
    call.check_overlap(call.reach(output), all, call.size);
    for (int peer = 0; peer < call.size; ++peer) call.pass(true, peer, call.block(all, peer));
    call.reduce_into(call.reach(output));
  });
}
