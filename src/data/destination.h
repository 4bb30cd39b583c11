#pragma once

#include <cstddef>
#include <span>

#include "data/buffer.h"
#include "data/bulk_copy.h"
#include "data/kernels.h"

namespace troupe {

// Where arriving bytes go. With a kernel they are combined with `operand` on the way, so that a
// reduction reads shared memory once and copies nothing; the buffer is then
// contiguous host memory.
struct Destination {
  Buffer buffer;
  Kernel kernel = nullptr;
  const std::byte* operand = nullptr;
  bool operand_is_left = false;
  bool is_non_temporal = false;  // Bypass the cache, because the whole result outgrows it.

  bool accepts_direct_copy() const { return kernel == nullptr && buffer.is_host_contiguous(); }

  void write(std::size_t offset, std::span<const std::byte> arrived) const {
    if (is_non_temporal && accepts_direct_copy())
      return stream_bytes(buffer.data() + offset, arrived.data(), arrived.size());
    if (arrived.size() >= least_string_move_bytes && accepts_direct_copy())
      return overwrite_lines(buffer.data() + offset, arrived.data(), arrived.size());
    if (kernel == nullptr) return buffer.write(offset, arrived);
    const std::byte* own = operand + offset;
    kernel(operand_is_left ? own : arrived.data(), operand_is_left ? arrived.data() : own,
           buffer.data() + offset, arrived.size());
  }
};

}  // namespace troupe
