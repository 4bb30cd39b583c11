#pragma once

#include <cstddef>
#include <span>

#include "data/buffer.h"
#include "data/kernels.h"

namespace troupe {

// Where arriving bytes go. With a kernel they are combined with `operand` on the way, so that a
// reduction reads shared memory once and copies nothing; the buffer is then plain.
struct Destination {
  Buffer buffer;
  Kernel kernel = nullptr;
  const std::byte* operand = nullptr;
  bool operand_is_left = false;
  bool is_vast = false;  // Part of a result that outgrows the cache.

  bool is_plain_memory() const { return kernel == nullptr && buffer.is_plain(); }

  void write(std::size_t offset, std::span<const std::byte> arrived) const {
    if (is_vast && is_plain_memory())
      return stream_bytes(buffer.data() + offset, arrived.data(), arrived.size());
    if (kernel == nullptr) return buffer.write(offset, arrived);
    const std::byte* own = operand + offset;
    kernel(operand_is_left ? own : arrived.data(), operand_is_left ? arrived.data() : own,
           buffer.data() + offset, arrived.size());
  }
};

}  // namespace troupe
