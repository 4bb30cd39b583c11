// Reducing buffers of any layout and any kind of memory.
#pragma once

#include "data/buffer.h"
#include "data/reduction.h"
#include "memory/device_memory.h"

namespace troupe {

// result = left op right. All three are of one size, and the result may be either operand.
void reduce(const Reduction& reduction, const Buffer& left, const Buffer& right,
            const Buffer& result);

// The same through packed copies on the host, a piece at a time. It suits any buffers.
void reduce_staged(const Reduction& reduction, const Buffer& left, const Buffer& right,
                   const Buffer& result);

// Whether the buffer can be reduced where it is, with no packed or staged copy.
inline bool is_directly_reducible(const Buffer& buffer, const Reduction& reduction) {
  const DeviceMemory* kind = buffer.device_memory();
  return buffer.empty() ||
         (buffer.is_contiguous() && (kind == nullptr || kind->has_kernel_for(reduction)));
}

}  // namespace troupe
