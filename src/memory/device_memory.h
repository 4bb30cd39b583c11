#pragma once

#include <cstddef>
#include <span>

namespace troupe {

class Buffer;
struct Reduction;

// A kind of memory that the CPU cannot touch, such as a GPU's. A Buffer points to its kind, or to
// nothing if it is in host memory. Most code does not call these functions itself: `Buffer::read`,
// `Buffer::write`, `copy`, `reduce` and `ScratchBuffer` serve every kind, the host's included.
class DeviceMemory {
 public:
  // Working memory of this kind, or null if none is free. Neither function may wait for the device.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void release(std::span<std::byte> block) noexcept = 0;

  // These two move all of a view to or from the host. Unless `is_last`, `unpack` may return while
  // the bytes are still on their way, so that the caller can prepare the next piece.
  virtual void pack(const Buffer& from, std::span<std::byte> packed) = 0;
  virtual void unpack(const Buffer& to, std::span<const std::byte> packed, bool is_last) = 0;
  // Both buffers are contiguous, and on devices.
  virtual void copy(const Buffer& from, const Buffer& to) = 0;

  // Whether `reduce` runs on the device. If not, every call crosses the bus three times, so a
  // collective does better to stage its data once and reduce on the host.
  virtual bool has_kernel_for(const Reduction& reduction) const = 0;
  // result = left op right, for contiguous buffers of this kind. The result may be an operand.
  virtual void reduce(const Reduction& reduction, const Buffer& left, const Buffer& right,
                      const Buffer& result) = 0;

 protected:
  ~DeviceMemory() = default;
};

}  // namespace troupe
