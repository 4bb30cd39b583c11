// Using a GPU from a test, through the driver alone.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

inline void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(result));
}

inline int gpu_count() {
  int count = 0;
  check(cuInit(0));
  check(cuDeviceGetCount(&count));
  return count;
}

// Counting round.
inline CUcontext use_gpu(int number) {
  CUcontext context = nullptr;
  check(cuDevicePrimaryCtxRetain(&context, number % gpu_count()));
  check(cuCtxSetCurrent(context));
  return context;
}

inline CUstream new_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

enum class Memory : std::uint8_t { host, device, managed };

// On the current GPU, unless it is on the host.
template <typename Value>
class Array {
 public:
  Array(Memory memory, std::vector<Value> values) : memory_(memory), values_(std::move(values)) {
    if (memory == Memory::host) return;
    check(memory == Memory::device
              ? cuMemAlloc(&address_, bytes() + 1)
              : cuMemAllocManaged(&address_, bytes() + 1, CU_MEM_ATTACH_GLOBAL));
    if (bytes() > 0)
      check(cuMemcpy(address_, reinterpret_cast<CUdeviceptr>(values_.data()), bytes()));
    check(cuStreamSynchronize(nullptr));
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() {
    if (memory_ != Memory::host) cuMemFree(address_);
  }

  Value* data() {
    return memory_ == Memory::host ? values_.data() : reinterpret_cast<Value*>(address_);
  }
  std::size_t bytes() const { return values_.size() * sizeof(Value); }

  const std::vector<Value>& values() {
    if (memory_ != Memory::host && bytes() > 0)
      check(cuMemcpy(reinterpret_cast<CUdeviceptr>(values_.data()), address_, bytes()));
    return values_;
  }

 private:
  Memory memory_;
  std::vector<Value> values_;
  CUdeviceptr address_ = 0;
};
