// The stand-in for NCCL: making and ending communicators, and errors.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>

#include "device/stand_ins/communicator.h"

using stand_in::complain;
using stand_in::SharedState;

namespace {

std::mutex& mutex = *new std::mutex;
auto& communicators = *new std::vector<std::shared_ptr<ncclComm>>;
std::array<char, 256> last_error;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

ncclResult_t check_all_have_joined(const ncclComm& communicator) {
  const SharedState& shared = *communicator.shared;
  if (shared.arrivals < communicator.size) return ncclInProgress;
  for (int first = 0; first < communicator.size; ++first) {
    if (shared.versions.at(static_cast<std::size_t>(first)) != shared.versions[0])
      return complain(ncclInvalidUsage, "the ranks' versions differ");
    for (int second = 0; second < first; ++second) {
      if (std::memcmp(&communicator.gpu_of(first), &communicator.gpu_of(second), sizeof(CUuuid)) ==
          0)
        return complain(ncclInvalidUsage, "two ranks are on one GPU");
    }
  }
  return ncclSuccess;
}

void forget(ncclComm_t communicator) {
  const std::scoped_lock lock(mutex);
  std::erase(communicators, communicator->shared_from_this());
  --std::atomic_ref(stand_in_counts()->communicators);
}

}  // namespace

ncclResult_t stand_in::complain(ncclResult_t result, const std::string& text) {
  const std::scoped_lock lock(mutex);
  std::snprintf(last_error.data(), last_error.size(), "%s", text.c_str());
  return result;
}

std::vector<std::shared_ptr<ncclComm>> stand_in::live_communicators() {
  const std::scoped_lock lock(mutex);
  return communicators;
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) { return last_error.data(); }

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array texts{"no error",       "unhandled cuda error", "unhandled system error",
                             "internal error", "invalid argument",     "invalid usage",
                             "remote error",   "in progress"};
  return texts.at(result);
}

ncclResult_t ncclGetVersion(int* version) {
  const char* given = std::getenv("STAND_IN_NCCL_VERSION");
  *version = given != nullptr ? std::stoi(given) : NCCL_VERSION_CODE;
  return ncclSuccess;
}

// The id is the path of a descriptor that this process keeps open.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const int memory = memfd_create("stand-in-nccl", MFD_CLOEXEC);
  if (stand_in_is_broken(__func__) || ftruncate(memory, sizeof(SharedState)) != 0)
    return complain(ncclSystemError, "the stand-in cannot make an id");
  std::snprintf(id->internal, sizeof id->internal, "/proc/%d/fd/%d", getpid(), memory);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* configuration) {
  const auto communicator = std::make_shared<ncclComm>();
  if (cuCtxGetDevice(&communicator->gpu) != CUDA_SUCCESS)
    return complain(ncclUnhandledCudaError, "no context is current");
  const int memory = open(id.internal, O_RDWR | O_CLOEXEC);
  if (stand_in_is_broken(__func__) || memory < 0 || size > stand_in::most_ranks)
    return complain(ncclSystemError, "the stand-in cannot join");
  communicator->shared = {
      static_cast<SharedState*>(
          mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)),
      [](SharedState* shared) { munmap(shared, sizeof *shared); }};
  close(memory);
  communicator->rank = rank;
  communicator->size = size;
  communicator->is_blocking = configuration->blocking != 0;
  SharedState& shared = *communicator->shared;
  cuDeviceGetUuid(&shared.gpus.at(static_cast<std::size_t>(rank)), communicator->gpu);
  ncclGetVersion(&shared.versions.at(static_cast<std::size_t>(rank)));
  ++shared.arrivals;
  {
    const std::scoped_lock lock(mutex);
    *made = communicators.emplace_back(communicator).get();
    ++std::atomic_ref(stand_in_counts()->communicators);
  }
  ncclResult_t state = ncclInProgress;
  for (; communicator->is_blocking && state == ncclInProgress; pause_briefly())
    ncclCommGetAsyncError(*made, &state);
  return state;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  if (!communicator->has_joined) {
    *state = check_all_have_joined(*communicator);
    communicator->has_joined = *state == ncclSuccess;
  } else {
    *state = communicator->state;
    if (*state == ncclSuccess && !stand_in::advance(*communicator)) *state = ncclInProgress;
  }
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  while (communicator->running_kernels > 0) pause_briefly();
  return communicator->state;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  ncclCommFinalize(communicator);
  forget(communicator);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  while (stand_in_is_broken(__func__) || communicator->is_blocking) pause_briefly();
  communicator->state = ncclInternalError;
  // As the real one does by freeing memory, it waits for every kernel on its GPU.
  for (const std::shared_ptr<ncclComm>& other : stand_in::live_communicators()) {
    while (other->gpu == communicator->gpu && other->running_kernels > 0) pause_briefly();
  }
  forget(communicator);
  return ncclSuccess;
}
