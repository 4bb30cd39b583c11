// Every function that Troupe takes from NVIDIA's libraries.
#pragma once

// clang-format off
// Each with the version of CUDA that gave it the signature that we use.
#define TROUPE_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetDevice, 2000) \
  X(cuCtxPopCurrent, 4000) \
  X(cuCtxPushCurrent, 4000) \
  X(cuDeviceGet, 2000) \
  X(cuDeviceGetCount, 2000) \
  X(cuDeviceGetName, 2000) \
  X(cuDeviceGetPCIBusId, 4010) \
  X(cuDeviceGetUuid, 11040) \
  X(cuDevicePrimaryCtxRetain, 7000) \
  X(cuDriverGetVersion, 2020) \
  X(cuEventCreate, 2000) \
  X(cuEventQuery, 2000) \
  X(cuEventRecord, 2000) \
  X(cuGetErrorName, 6000) \
  X(cuGetErrorString, 6000) \
  X(cuInit, 2000) \
  X(cuMemAlloc, 3020) \
  X(cuMemHostAlloc, 2020) \
  X(cuMemRelease, 10020) \
  X(cuMemRetainAllocationHandle, 11000) \
  X(cuMemcpy2DAsync, 3020) \
  X(cuMemcpyAsync, 4000) \
  X(cuPointerGetAttributes, 7000) \
  X(cuStreamCreate, 2000) \
  X(cuStreamIsCapturing, 10000) \
  X(cuStreamWaitEvent, 3020) \
  X(cuThreadExchangeStreamCaptureMode, 10010)

#define TROUPE_NCCL_FUNCTIONS(X) \
  X(ncclAllGather) \
  X(ncclAllReduce) \
  X(ncclBroadcast) \
  X(ncclCommAbort) \
  X(ncclCommDestroy) \
  X(ncclCommFinalize) \
  X(ncclCommGetAsyncError) \
  X(ncclCommInitRankConfig) \
  X(ncclGetErrorString) \
  X(ncclGetLastError) \
  X(ncclGetUniqueId) \
  X(ncclGetVersion) \
  X(ncclGroupEnd) \
  X(ncclGroupStart) \
  X(ncclRecv) \
  X(ncclReduce) \
  X(ncclReduceScatter) \
  X(ncclSend)
// clang-format on
