#include "device/driver.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "device/cuda/functions.h"

namespace troupe::device {
namespace {

// The header renames functions as they change, so we ask for them all as they were in CUDA 12.0.
constexpr int interface_version = 12000;

CUstream native(Stream stream) { return reinterpret_cast<CUstream>(stream); }
CUevent native(EventHandle event) { return reinterpret_cast<CUevent>(event); }
CUdeviceptr native(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

struct DriverFunctions {
#define TROUPE_DRIVER_MEMBER(name, version) PFN_##name##_v##version name;
  TROUPE_DRIVER_FUNCTIONS(TROUPE_DRIVER_MEMBER)
};

DriverFunctions find_driver_functions(void* library) {
  const auto get_address =
      reinterpret_cast<PFN_cuGetProcAddress_v12000>(dlsym(library, "cuGetProcAddress_v2"));
  const auto find = [&](const char* name) {
    void* function = nullptr;
    const CUresult result =
        get_address == nullptr
            ? CUDA_ERROR_NOT_FOUND
            : get_address(name, &function, interface_version, CU_GET_PROC_ADDRESS_DEFAULT, nullptr);
    if (result == CUDA_ERROR_STUB_LIBRARY)
      fail(ErrorClass::unsupported, "libcuda.so.1 is the toolkit's stub, and not a driver");
    if (result != CUDA_SUCCESS || function == nullptr)
      fail(ErrorClass::other, "this CUDA driver lacks {}; install one for CUDA 12 or later", name);
    return function;
  };
#define TROUPE_DRIVER_FIND(name, version) reinterpret_cast<PFN_##name##_v##version>(find(#name)),
  return {TROUPE_DRIVER_FUNCTIONS(TROUPE_DRIVER_FIND)};
}

#define TROUPE_CHECKED(name, ...) check(cuda_.name(__VA_ARGS__), #name)

class LoadedDriver final : public Driver {
 public:
  explicit LoadedDriver(void* library) : cuda_(find_driver_functions(library)) {}

  int version() override {
    int version = 0;
    TROUPE_CHECKED(cuDriverGetVersion, &version);
    return version;
  }

  std::optional<int> count_gpus() override {
    int count = 0;
    const CUresult result = cuda_.cuDeviceGetCount(&count);
    if (result == CUDA_ERROR_NOT_INITIALIZED) return std::nullopt;
    return result == CUDA_SUCCESS ? count : 0;
  }

  std::vector<GpuFacts> list_gpus() override {
    TROUPE_CHECKED(cuInit, 0);
    int count = 0;
    TROUPE_CHECKED(cuDeviceGetCount, &count);
    std::vector<GpuFacts> gpus;
    for (int gpu = 0; gpu < count; ++gpu) {
      std::array<char, 256> name{};
      std::array<char, 32> bus_address{};
      CUuuid uuid{};
      TROUPE_CHECKED(cuDeviceGetName, name.data(), name.size(), device_of(gpu));
      TROUPE_CHECKED(cuDeviceGetPCIBusId, bus_address.data(), bus_address.size(), device_of(gpu));
      TROUPE_CHECKED(cuDeviceGetUuid, &uuid, device_of(gpu));
      gpus.push_back({name.data(), lower_case(bus_address.data()),
                      std::hash<std::string_view>()({uuid.bytes, sizeof uuid.bytes})});
    }
    return gpus;
  }

  std::optional<Location> locate(const void* address) override {
    unsigned type = 0;
    unsigned is_managed = 0;
    int gpu = 0;
    CUmemoryPool pool = nullptr;
    std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
    std::array<void*, 4> answers{&type, &is_managed, &gpu, static_cast<void*>(&pool)};
    const CUresult result = cuda_.cuPointerGetAttributes(attributes.size(), attributes.data(),
                                                         answers.data(), native(address));
    // Without a running CUDA there is no device memory.
    if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
        result == CUDA_ERROR_NO_DEVICE) {
      return std::nullopt;
    }
    check(result, "cuPointerGetAttributes");
    const bool is_pinned = type == CU_MEMORYTYPE_HOST && is_managed == 0 && pool == nullptr &&
                           !is_mapped_by_hand(address);
    if (type == 0 || is_pinned) return std::nullopt;
    return Location{std::max(gpu, 0), type == CU_MEMORYTYPE_DEVICE && is_managed == 0};
  }

  std::optional<int> current_gpu() override {
    CUdevice device = 0;
    return cuda_.cuCtxGetDevice(&device) == CUDA_SUCCESS ? std::optional(device) : std::nullopt;
  }

  Context primary_context(int gpu) override {
    CUcontext context = nullptr;
    TROUPE_CHECKED(cuDevicePrimaryCtxRetain, &context, device_of(gpu));
    return reinterpret_cast<Context>(context);
  }
  void push(Context context) override {
    TROUPE_CHECKED(cuCtxPushCurrent, reinterpret_cast<CUcontext>(context));
  }
  void pop() noexcept override {
    CUcontext ours = nullptr;
    cuda_.cuCtxPopCurrent(&ours);
  }

  std::byte* allocate_pinned(std::size_t bytes) override {
    void* memory = nullptr;
    TROUPE_CHECKED(cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
    return static_cast<std::byte*>(memory);
  }

  std::byte* try_to_allocate(std::size_t bytes) override {
    CUdeviceptr address = 0;
    const CUresult result = cuda_.cuMemAlloc(&address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "cuMemAlloc");
    return reinterpret_cast<std::byte*>(address);
  }

  Stream create_stream() override {
    CUstream stream = nullptr;
    TROUPE_CHECKED(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return reinterpret_cast<Stream>(stream);
  }
  bool is_capturing(Stream stream) override {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    TROUPE_CHECKED(cuStreamIsCapturing, native(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  EventHandle create_event() override {
    CUevent event = nullptr;
    TROUPE_CHECKED(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    return reinterpret_cast<EventHandle>(event);
  }
  void record(EventHandle event, Stream stream) override {
    TROUPE_CHECKED(cuEventRecord, native(event), native(stream));
  }
  bool has_happened(EventHandle event) override {
    // Otherwise asking would ruin a graph that another thread is capturing.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    cuda_.cuThreadExchangeStreamCaptureMode(&mode);
    const CUresult result = cuda_.cuEventQuery(native(event));
    cuda_.cuThreadExchangeStreamCaptureMode(&mode);
    if (result != CUDA_ERROR_NOT_READY) check(result, "cuEventQuery");
    return result == CUDA_SUCCESS;
  }
  void hold_until(Stream stream, EventHandle event) override {
    TROUPE_CHECKED(cuStreamWaitEvent, native(stream), native(event), 0);
  }

  void start_copy(Rows from, Rows to, std::size_t row_count, std::size_t row_bytes,
                  Stream stream) override {
    if (row_count == 1) {
      return TROUPE_CHECKED(cuMemcpyAsync, native(to.first), native(from.first), row_bytes,
                            native(stream));
    }
    const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .srcDevice = native(from.first),
                             .srcPitch = from.pitch,
                             .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                             .dstDevice = native(to.first),
                             .dstPitch = to.pitch,
                             .WidthInBytes = row_bytes,
                             .Height = row_count};
    TROUPE_CHECKED(cuMemcpy2DAsync, &copy, native(stream));
  }

 private:
  CUdevice device_of(int gpu) {
    CUdevice device = 0;
    TROUPE_CHECKED(cuDeviceGet, &device, gpu);
    return device;
  }

  // Through the virtual memory calls. Such memory may be on the host, and yet closed to the CPU.
  bool is_mapped_by_hand(const void* address) {
    CUmemGenericAllocationHandle allocation = 0;
    if (cuda_.cuMemRetainAllocationHandle(&allocation, const_cast<void*>(address)) != CUDA_SUCCESS)
      return false;
    cuda_.cuMemRelease(allocation);
    return true;
  }

  void check(CUresult result, const char* function) const {
    if (result == CUDA_SUCCESS) return;
    const char* name = nullptr;
    const char* text = nullptr;
    cuda_.cuGetErrorName(result, &name);
    cuda_.cuGetErrorString(result, &text);
    fail(ErrorClass::other, "CUDA's {} failed with {}: {}", function,
         name ? name : std::to_string(result), text ? text : "an unknown error");
  }

  DriverFunctions cuda_;
};

}  // namespace

bool is_built_in() { return true; }

std::unique_ptr<Driver> Driver::open(Loading loading) {
  const bool may_load = loading == Loading::if_need_be;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | (may_load ? 0 : RTLD_NOLOAD));
  if (library != nullptr) return std::make_unique<LoadedDriver>(library);
  const char* reason = dlerror();
  if (may_load) fail(ErrorClass::unsupported, "there is no CUDA driver: {}", reason);
  return nullptr;
}

}  // namespace troupe::device
