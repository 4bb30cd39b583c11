// The stand-in for libcuda: its GPUs, their contexts, and looking up functions.
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <sstream>
#include <vector>

#include "device/stand_ins/streams.h"

namespace {

// Never destroyed, because the streams' threads outlive `main`.
struct State {
  std::mutex mutex;
  std::vector<int> visible;  // By ordinal, the number of the GPU in the machine.
  std::map<int, CUcontext> contexts;
  std::set<std::string> broken;
  std::atomic<bool> is_initialised = false;
  StandInCounts counts{};
};
State& state = *new State;
thread_local std::vector<CUcontext> context_stack;

int number_of(CUdevice device) { return state.visible.at(static_cast<std::size_t>(device)); }

const char* describe(CUresult result, bool by_name) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return by_name ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "an illegal memory access was encountered";
    case CUDA_ERROR_NO_DEVICE:
      return by_name ? "CUDA_ERROR_NO_DEVICE" : "no CUDA-capable device is detected";
    case CUDA_ERROR_INVALID_CONTEXT:
      return by_name ? "CUDA_ERROR_INVALID_CONTEXT" : "invalid device context";
    default:
      return nullptr;
  }
}

}  // namespace

bool stand_in::is_initialised() { return state.is_initialised; }

CUcontext stand_in::current_context() {
  return context_stack.empty() ? nullptr : context_stack.back();
}

CUresult stand_in::admit(const char* function) {
  if (!is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return stand_in_is_broken(function) ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

void stand_in_break(const char* function) {
  const std::scoped_lock lock(state.mutex);
  state.broken.insert(function);
}

bool stand_in_is_broken(const char* function) {
  const std::scoped_lock lock(state.mutex);
  return state.broken.contains(function);
}

StandInCounts* stand_in_counts() { return &state.counts; }

CUresult cuInit(unsigned /*flags*/) {
  const std::scoped_lock lock(state.mutex);
  if (state.is_initialised) return CUDA_SUCCESS;
  const char* given = std::getenv("STAND_IN_GPUS");
  const int count = given != nullptr ? std::stoi(given) : 8;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream list(visible != nullptr ? visible : "0,1,2,3,4,5,6,7");
  for (int number = 0; list >> number && number >= 0 && number < count; list.ignore())
    state.visible.push_back(number);
  state.is_initialised = !state.visible.empty();
  return state.is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int /*version*/, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* /*status*/) {
  void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = dlsym(self, (std::string(name) + "_v2").c_str());
  if (*function == nullptr) *function = dlsym(self, name);
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = describe(result, true);
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = describe(result, false);
  return *text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(state.visible.size());
  return state.is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < std::ssize(state.visible) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::snprintf(name, static_cast<std::size_t>(room), "Stand-in GPU");
  return CUDA_SUCCESS;
}

// As in tests/support/gpu_node.h.
CUresult cuDeviceGetPCIBusId(char* address, int room, CUdevice device) {
  const int number = number_of(device);
  std::snprintf(address, static_cast<std::size_t>(room), "0000:%02X:00.0",
                0x10 * (number / 2 + 1) + number % 2 + 1);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  std::memset(uuid, 1 + number_of(device), sizeof *uuid);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (!state.is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
  const std::scoped_lock lock(state.mutex);
  CUcontext& primary = state.contexts[device];
  if (primary == nullptr) primary = new CUctx_st{device};
  *context = primary;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context_stack.empty()) context_stack.pop_back();
  if (context != nullptr) context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = stand_in::current_context();
  return state.is_initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  STAND_IN_ADMIT();
  *device = stand_in::current_context()->gpu;
  return CUDA_SUCCESS;
}
