// What the stand-in for libcuda offers beyond the real one: to the stand-in for NCCL, and to tests.
//
// The stand-ins read these variables:
//   STAND_IN_GPUS          how many GPUs there are, before CUDA_VISIBLE_DEVICES; 8 by default
//   STAND_IN_NCCL_VERSION  the version that NCCL claims
#pragma once

#include <cuda.h>

#include <cstddef>

extern "C" {

// Where the bytes at a device address really are. Null unless all are in one allocation on `gpu`.
std::byte* stand_in_reach(const void* address, std::size_t bytes, int gpu);
int stand_in_gpu_of(CUstream stream);

// Memory that says it is on the host but is closed to the CPU, as the virtual memory calls can
// make.
void* stand_in_allocate_closed_host_memory(std::size_t bytes);

// From now on, the function of that name fails in this process. ncclCommAbort never returns, and
// "kernel" stands for all that NCCL runs on a stream. With "death", the next kernel kills the
// process.
void stand_in_break(const char* function);
bool stand_in_is_broken(const char* function);

// Counts of NCCL's launches, and of its live communicators.
struct StandInCounts {
  long launches;
  long communicators;
};
StandInCounts* stand_in_counts();
}
