// The CUDA driver, as far as Troupe uses it. Only `cuda/` sees NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace troupe::device {

struct GpuFacts {
  std::string name;
  std::string bus_address;     // On PCI, such as "0000:1b:00.0".
  std::uint64_t identity = 0;  // From its UUID, so equal in every process that uses it.
};

inline std::vector<std::string> bus_addresses_of(const std::vector<GpuFacts>& gpus) {
  std::vector<std::string> addresses;
  addresses.reserve(gpus.size());
  for (const GpuFacts& gpu : gpus) addresses.push_back(gpu.bus_address);
  return addresses;
}

// CUDA's own handles.
using Context = struct ContextTag*;
using Stream = struct StreamTag*;
using EventHandle = struct EventTag*;

inline Stream legacy_stream() { return reinterpret_cast<Stream>(1); }
inline Stream per_thread_stream() { return reinterpret_cast<Stream>(2); }

// Each function throws an Error with the driver's own text.
class Driver {
 public:
  enum class Loading : std::uint8_t { only_if_loaded, if_need_be };
  // Null only if the program has not loaded it and we may not. Never initialises CUDA.
  static std::unique_ptr<Driver> open(Loading loading);

  virtual ~Driver() = default;

  virtual int version() = 0;
  // Nothing until CUDA has been initialised.
  virtual std::optional<int> count_gpus() = 0;
  // Initialises CUDA. The visible GPUs, by ordinal.
  virtual std::vector<GpuFacts> list_gpus() = 0;

  struct Location {
    int gpu;
    bool is_resident;  // In that GPU's own memory for good, as managed memory is not.
  };
  // Nothing if the CPU may touch it.
  virtual std::optional<Location> locate(const void* address) = 0;
  virtual std::optional<int> current_gpu() = 0;

  virtual Context primary_context(int gpu) = 0;
  virtual void push(Context context) = 0;
  virtual void pop() noexcept = 0;

  // The rest need a context to have been pushed.
  virtual std::byte* allocate_pinned(std::size_t bytes) = 0;
  virtual std::byte* try_to_allocate(std::size_t bytes) = 0;  // Null if the GPU is full.
  virtual Stream create_stream() = 0;
  virtual bool is_capturing(Stream stream) = 0;
  virtual EventHandle create_event() = 0;
  virtual void record(EventHandle event, Stream stream) = 0;
  virtual bool has_happened(EventHandle event) = 0;
  virtual void hold_until(Stream stream, EventHandle event) = 0;

  // Rows that begin `pitch` apart, in any kind of memory.
  struct Rows {
    const std::byte* first;
    std::size_t pitch;
  };
  virtual void start_copy(Rows from, Rows to, std::size_t row_count, std::size_t row_bytes,
                          Stream stream) = 0;
};

// Whether the toolkit was there when Troupe was built. If not, opening or loading throws.
bool is_built_in();

}  // namespace troupe::device
