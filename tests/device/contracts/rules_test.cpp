// Each rule that the stand-ins enforce, broken on purpose. One thread plays both ranks.
#include <gmock/gmock.h>
#include <nccl.h>

#include <array>
#include <thread>

#include "device/stand_ins/stand_in.h"

namespace {

using testing::HasSubstr;
using Pair = std::array<ncclComm_t, 2>;

void use_gpu(int gpu) {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, gpu);
  cuCtxSetCurrent(context);
}

void* allocate() {
  CUdeviceptr address = 0;
  cuMemAlloc(&address, 4096);
  return reinterpret_cast<void*>(address);
}

ncclResult_t settle(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  for (int turn = 0; turn < 10 && state == ncclInProgress; ++turn)
    ncclCommGetAsyncError(communicator, &state);
  return state;
}

class Rules : public testing::Test {
 protected:
  Rules() { use_gpu(0); }
  ~Rules() override {
    std::vector<std::jthread> aborts;
    aborts.reserve(made_.size());
    for (ncclComm_t communicator : made_) aborts.emplace_back(ncclCommAbort, communicator);
  }

  // Rank 0 is on GPU 0.
  Pair make_pair(int second_gpu = 1) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclConfig_t configuration = NCCL_CONFIG_INITIALIZER;
    configuration.blocking = 0;
    for (const int rank : {0, 1}) {
      use_gpu(rank * second_gpu);
      ncclCommInitRankConfig(&made_.emplace_back(), 2, id, rank, &configuration);
    }
    const Pair pair{made_.end()[-2], made_.back()};
    for (ncclComm_t end : pair) settle(end);
    return pair;
  }

  static void allreduce(const Pair& pair, int rank, std::size_t count) {
    const auto index = static_cast<std::size_t>(rank);
    use_gpu(rank);
    ncclAllReduce(allocate(), allocate(), count, ncclInt32, ncclSum, pair.at(index), nullptr);
    settle(pair.at(index));
  }

  // What NCCL has to say once one of them has failed.
  std::string complaint() {
    for (const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(10);
         std::chrono::steady_clock::now() < end;) {
      for (ncclComm_t communicator : made_) {
        const ncclResult_t state = settle(communicator);
        if (state != ncclSuccess && state != ncclInProgress) return ncclGetLastError(nullptr);
      }
    }
    return "nothing";
  }

 private:
  std::vector<ncclComm_t> made_;
};

TEST_F(Rules, DeviceMemoryFaults) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  CUdeviceptr managed = 0;
  cuMemAllocManaged(&managed, 8, CU_MEM_ATTACH_GLOBAL);
  EXPECT_DEATH(*static_cast<volatile int*>(allocate()) = 1, "");
  EXPECT_DEATH(std::ignore = +*reinterpret_cast<volatile int*>(managed), "");
}

TEST_F(Rules, StreamsRunLateOnTheirOwnThreads) {
  using Clock = std::chrono::steady_clock;
  std::pair<std::thread::id, Clock::time_point> run;
  const Clock::time_point asked = Clock::now();
  cuLaunchHostFunc(
      nullptr,
      [](void* note) {
        *static_cast<decltype(run)*>(note) = {std::this_thread::get_id(), Clock::now()};
      },
      &run);
  cuStreamSynchronize(nullptr);
  EXPECT_NE(run.first, std::this_thread::get_id());
  EXPECT_GE(run.second, asked + std::chrono::microseconds(200));
}

TEST_F(Rules, TwoRanksOnAGpu) {
  make_pair(0);
  EXPECT_THAT(complaint(), HasSubstr("two ranks are on one GPU"));
}

TEST_F(Rules, UnequalCounts) {
  const Pair pair = make_pair();
  allreduce(pair, 0, 10);
  allreduce(pair, 1, 11);
  EXPECT_THAT(complaint(), HasSubstr("counts, types or roots differ"));
}

TEST_F(Rules, AReceiveLongerThanItsSend) {
  const Pair pair = make_pair();
  ncclRecv(allocate(), 11, ncclUint8, 0, pair[1], nullptr);
  use_gpu(0);
  ncclSend(allocate(), 10, ncclUint8, 1, pair[0], nullptr);
  EXPECT_THAT(complaint(), HasSubstr("counts, types or roots differ"));
}

TEST_F(Rules, UnlikeOrderOnOneCommunicator) {
  const Pair pair = make_pair();
  ncclAllGather(allocate(), allocate(), 10, ncclInt32, pair[1], nullptr);
  allreduce(pair, 0, 10);
  EXPECT_THAT(complaint(), HasSubstr("unlike order"));
}

TEST_F(Rules, UnlikeOrderAcrossCommunicators) {
  const std::array pairs{make_pair(), make_pair()};
  for (const int rank : {0, 1}) {
    allreduce(pairs.at(rank == 0 ? 0 : 1), rank, 10);
    allreduce(pairs.at(rank == 0 ? 1 : 0), rank, 10);
  }
  EXPECT_THAT(complaint(), HasSubstr("unlike order, and wait for each other"));
}

TEST_F(Rules, AMissingContext) {
  const Pair pair = make_pair();
  void* data = allocate();
  cuCtxSetCurrent(nullptr);
  CUstream stream = nullptr;
  EXPECT_EQ(cuStreamCreate(&stream, 0), CUDA_ERROR_INVALID_CONTEXT);
  EXPECT_EQ(ncclSend(data, 1, ncclUint8, 0, pair[1], nullptr), ncclUnhandledCudaError);
  use_gpu(0);
  EXPECT_EQ(ncclSend(data, 1, ncclUint8, 0, pair[1], nullptr), ncclUnhandledCudaError);
}

TEST_F(Rules, AnUnsupportedType) {
  const Pair pair = make_pair();
  EXPECT_EQ(ncclAllReduce(allocate(), allocate(), 1, ncclNumTypes, ncclSum, pair[1], nullptr),
            ncclInvalidArgument);
}

TEST_F(Rules, BuffersOnTheHostOrOverlapping) {
  const Pair pair = make_pair();
  int host = 0;
  int* data = static_cast<int*>(allocate());
  EXPECT_EQ(ncclAllReduce(&host, data, 1, ncclInt32, ncclSum, pair[1], nullptr),
            ncclInvalidArgument);
  EXPECT_EQ(ncclReduceScatter(data, data, 4, ncclInt32, ncclSum, pair[1], nullptr),
            ncclInvalidArgument);
}

TEST_F(Rules, ACallWhileTheLastIsInProgress) {
  const Pair pair = make_pair();
  EXPECT_EQ(ncclSend(allocate(), 1, ncclUint8, 0, pair[1], nullptr), ncclInProgress);
  EXPECT_EQ(settle(pair[1]), ncclInProgress);  // The other host has not connected.
  EXPECT_EQ(ncclSend(allocate(), 1, ncclUint8, 0, pair[1], nullptr), ncclInvalidUsage);
}

}  // namespace
