#include "device/nccl.h"

#include <dlfcn.h>
#include <nccl.h>

#include <bit>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/limits.h"
#include "device/cuda/functions.h"

namespace troupe::device {
namespace {

std::optional<ncclDataType_t> type_of(Element element) {
  using enum Representation;
  struct Row {
    Representation representation;
    std::size_t bytes;
    ncclDataType_t type;
  };
  constexpr std::array<Row, 10> rows{{{signed_integer, 1, ncclInt8},
                                      {signed_integer, 4, ncclInt32},
                                      {signed_integer, 8, ncclInt64},
                                      {unsigned_integer, 1, ncclUint8},
                                      {unsigned_integer, 4, ncclUint32},
                                      {unsigned_integer, 8, ncclUint64},
                                      {ieee, 2, ncclFloat16},
                                      {ieee, 4, ncclFloat32},
                                      {ieee, 8, ncclFloat64},
                                      {bfloat, 2, ncclBfloat16}}};
  const ElementFacts& facts = facts_of(element);
  for (const Row& row : rows) {
    if (row.representation == facts.representation && row.bytes == facts.bytes) return row.type;
  }
  return std::nullopt;
}

std::optional<ncclRedOp_t> operation_of(ReduceOp operation) {
  if (operation == ReduceOp::sum) return ncclSum;
  if (operation == ReduceOp::product) return ncclProd;
  if (operation == ReduceOp::minimum) return ncclMin;
  if (operation == ReduceOp::maximum) return ncclMax;
  return std::nullopt;
}

ncclComm_t native(Nccl::Handle communicator) { return reinterpret_cast<ncclComm_t>(communicator); }

struct NcclFunctions {
#define TROUPE_NCCL_MEMBER(name) decltype(&::name) name;
  TROUPE_NCCL_FUNCTIONS(TROUPE_NCCL_MEMBER)
};

NcclFunctions find_nccl_functions(void* library) {
  const auto find = [&](const char* name) {
    void* function = dlsym(library, name);
    if (function == nullptr)
      fail(ErrorClass::unsupported, "this NCCL lacks {}; install 2.14 or later", name);
    return function;
  };
#define TROUPE_NCCL_FIND(name) reinterpret_cast<decltype(&::name)>(find(#name)),
  return {TROUPE_NCCL_FUNCTIONS(TROUPE_NCCL_FIND)};
}

class LoadedNccl final : public Nccl {
 public:
  explicit LoadedNccl(void* library) : nccl_(find_nccl_functions(library)) {}

  int version() override {
    int version = 0;
    check(nccl_.ncclGetVersion(&version));
    return version;
  }

  Id make_id() override {
    ncclUniqueId id{};
    check(nccl_.ncclGetUniqueId(&id));
    return std::bit_cast<Id>(id);
  }

  // Only a communicator that never blocks can be aborted safely.
  void start_joining(Handle& made, const Id& id, int rank, int size) override {
    ncclConfig_t configuration = NCCL_CONFIG_INITIALIZER;
    configuration.blocking = 0;
    ncclComm_t communicator = nullptr;
    const ncclResult_t result = nccl_.ncclCommInitRankConfig(
        &communicator, size, std::bit_cast<ncclUniqueId>(id), rank, &configuration);
    made = reinterpret_cast<Handle>(communicator);
    check(result);
  }

  void start_launching(std::span<const Order> orders) override {
    check(nccl_.ncclGroupStart());
    ncclResult_t result = ncclSuccess;
    for (const Order& order : orders) {
      if (is_well(result))
        result = add(*order.instruction, native(order.communicator),
                     reinterpret_cast<cudaStream_t>(order.stream));
    }
    const ncclResult_t ending = nccl_.ncclGroupEnd();
    check(result);
    check(ending);
  }

  bool is_ready(Handle communicator) override {
    const ncclResult_t state = state_of(communicator);
    check(state);
    return state == ncclSuccess;
  }

  void destroy(Handle communicator) noexcept override {
    ncclResult_t state = nccl_.ncclCommFinalize(native(communicator));
    for (; state == ncclInProgress; state = state_of(communicator))
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    (state == ncclSuccess ? nccl_.ncclCommDestroy : nccl_.ncclCommAbort)(native(communicator));
  }

  void abort(Handle communicator) noexcept override { nccl_.ncclCommAbort(native(communicator)); }

 private:
  ncclResult_t add(const Instruction& what, ncclComm_t communicator, cudaStream_t stream) const {
    const std::byte* input = what.input.data();
    std::byte* output = what.output.data();
    const std::size_t unit = facts_of(what.arithmetic.element).bytes;
    const ncclDataType_t type = type_of(what.arithmetic.element).value_or(ncclUint8);
    const ncclRedOp_t operation = operation_of(what.arithmetic.op).value();
    switch (what.kind) {
      using enum Instruction::Kind;
      case send:
        return nccl_.ncclSend(input, what.input.size(), ncclUint8, what.rank, communicator, stream);
      case receive:
        return nccl_.ncclRecv(output, what.output.size(), ncclUint8, what.rank, communicator,
                              stream);
      case broadcast:
        return nccl_.ncclBroadcast(output, output, what.output.size(), ncclUint8, what.rank,
                                   communicator, stream);
      case allgather:
        return nccl_.ncclAllGather(input, output, what.input.size(), ncclUint8, communicator,
                                   stream);
      case reduce:
        return nccl_.ncclReduce(input, output, what.input.size() / unit, type, operation, what.rank,
                                communicator, stream);
      case allreduce:
        return nccl_.ncclAllReduce(input, output, what.input.size() / unit, type, operation,
                                   communicator, stream);
      case reduce_scatter:
        return nccl_.ncclReduceScatter(input, output, what.output.size() / unit, type, operation,
                                       communicator, stream);
    }
    __builtin_unreachable();
  }

  ncclResult_t state_of(Handle communicator) const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asking = nccl_.ncclCommGetAsyncError(native(communicator), &state);
    return asking == ncclSuccess ? state : asking;
  }

  static bool is_well(ncclResult_t result) {
    return result == ncclSuccess || result == ncclInProgress;
  }

  void check(ncclResult_t result) const {
    if (is_well(result)) return;
    const std::string_view details = nccl_.ncclGetLastError(nullptr);
    fail(result == ncclRemoteError ? ErrorClass::peer_lost : ErrorClass::other,
         "NCCL failed with \"{}\"{}{}; TROUPE_NCCL=0 does without it",
         nccl_.ncclGetErrorString(result), details.empty() ? "" : ": ", details);
  }

  NcclFunctions nccl_;
};

}  // namespace

std::unique_ptr<Nccl> Nccl::load() {
  void* library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail(ErrorClass::unsupported, "NCCL cannot be loaded: {}{}", dlerror(),
         limits_nearly_reached());
  return std::make_unique<LoadedNccl>(library);
}

bool Nccl::has(Arithmetic arithmetic) {
  return type_of(arithmetic.element) && operation_of(arithmetic.op);
}

}  // namespace troupe::device
