// The stand-in for libcuda: memory. A device address is mapped with no access at all, managed
// memory included, and its bytes are kept elsewhere.
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <optional>

#include "device/stand_ins/streams.h"

namespace {

enum class Kind : std::uint8_t { device, managed, pinned, closed_host };

struct Allocation {
  Kind kind;
  int gpu;
  CUdeviceptr address;
  std::size_t bytes;
  std::byte* contents;
};

std::mutex& mutex = *new std::mutex;
auto& allocations = *new std::map<CUdeviceptr, Allocation, std::greater<>>;

CUdeviceptr allocate(Kind kind, std::size_t bytes) {
  const auto map = [&](int access) {
    return mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  };
  auto* contents = static_cast<std::byte*>(map(PROT_READ | PROT_WRITE));
  const auto address =
      reinterpret_cast<CUdeviceptr>(kind == Kind::pinned ? contents : map(PROT_NONE));
  const std::scoped_lock lock(mutex);
  allocations[address] = {kind, stand_in::current_context()->gpu, address, bytes, contents};
  return address;
}

std::optional<Allocation> find(CUdeviceptr address) {
  const std::scoped_lock lock(mutex);
  const auto entry = allocations.lower_bound(address);
  if (entry == allocations.end() || address >= entry->first + entry->second.bytes)
    return std::nullopt;
  return entry->second;
}

// Null if the range runs off the end of an allocation.
std::byte* reach(CUdeviceptr address, std::size_t bytes) {
  const std::optional<Allocation> found = find(address);
  if (!found) return reinterpret_cast<std::byte*>(address);
  const std::size_t offset = address - found->address;
  return offset + bytes <= found->bytes ? found->contents + offset : nullptr;
}

}  // namespace

std::byte* stand_in_reach(const void* pointer, std::size_t bytes, int gpu) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  const std::optional<Allocation> found = find(address);
  return found && found->gpu == gpu && found->kind <= Kind::managed ? reach(address, bytes)
                                                                    : nullptr;
}

void* stand_in_allocate_closed_host_memory(std::size_t bytes) {
  return reinterpret_cast<void*>(allocate(Kind::closed_host, bytes));
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  STAND_IN_ADMIT();
  *address = allocate(Kind::device, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t bytes, unsigned /*flags*/) {
  STAND_IN_ADMIT();
  *address = allocate(Kind::managed, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  STAND_IN_ADMIT();
  *address = reinterpret_cast<void*>(allocate(Kind::pinned, bytes));
  return CUDA_SUCCESS;
}

// It does not wait for streams, so work that is still to run on this memory will fault.
CUresult cuMemFree(CUdeviceptr address) {
  const std::scoped_lock lock(mutex);
  const auto entry = allocations.extract(address);
  if (!entry) return CUDA_ERROR_INVALID_VALUE;
  munmap(entry.mapped().contents, entry.mapped().bytes);
  munmap(reinterpret_cast<void*>(address), entry.mapped().bytes);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers,
                                CUdeviceptr address) {
  if (!stand_in::is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  const std::optional<Allocation> found = find(address);
  for (unsigned index = 0; index < count; ++index) {
    int& answer = *static_cast<int*>(answers[index]);
    switch (attributes[index]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        answer = !found                         ? 0
                 : found->kind <= Kind::managed ? CU_MEMORYTYPE_DEVICE
                                                : CU_MEMORYTYPE_HOST;
        break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        answer = found && found->kind == Kind::managed;
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        answer = found ? found->gpu : CU_DEVICE_INVALID;
        break;
      case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *static_cast<CUmemoryPool*>(answers[index]) = nullptr;
        break;
      default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  const std::optional<Allocation> found = find(reinterpret_cast<CUdeviceptr>(address));
  if (!found || found->kind != Kind::closed_host) return CUDA_ERROR_INVALID_VALUE;
  *handle = found->address;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return find(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* given, CUstream stream) {
  STAND_IN_ADMIT();
  const CUDA_MEMCPY2D copy = *given;
  const std::size_t width = copy.WidthInBytes;
  const std::byte* from = reach(copy.srcDevice, (copy.Height - 1) * copy.srcPitch + width);
  std::byte* to = reach(copy.dstDevice, (copy.Height - 1) * copy.dstPitch + width);
  if (from == nullptr || to == nullptr || copy.srcPitch < width || copy.dstPitch < width ||
      copy.srcMemoryType != CU_MEMORYTYPE_UNIFIED || copy.dstMemoryType != CU_MEMORYTYPE_UNIFIED) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  stream = stand_in::resolve(stream);
  stream->add([=] {
    for (std::size_t row = 0; row < copy.Height; ++row)
      std::memcpy(to + row * copy.dstPitch, from + row * copy.srcPitch, width);
  });
  // As with the real one, pageable memory has been dealt with when the call returns.
  if (!find(copy.srcDevice) || !find(copy.dstDevice)) stream->wait();
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  STAND_IN_ADMIT();
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = from,
                           .srcPitch = bytes,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = to,
                           .dstPitch = bytes,
                           .WidthInBytes = bytes,
                           .Height = 1};
  return cuMemcpy2DAsync(&copy, stream);
}

// It waits for the default stream alone, so it shows what other streams have not yet done.
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  STAND_IN_ADMIT();
  if (reach(to, bytes) == nullptr || reach(from, bytes) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  stand_in::resolve(nullptr)->wait();
  std::memcpy(reach(to, bytes), reach(from, bytes), bytes);
  return CUDA_SUCCESS;
}
