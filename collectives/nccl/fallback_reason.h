#pragma once

#include <cstdint>

namespace troupe::collectives {

// Why NCCL does not carry a transfer. If several apply, the first in this list is reported.
enum class FallbackReason : std::uint8_t {
  turned_off,
  no_gpu,
  intercommunicator,
  no_such_collective,
  reproducible,
  arithmetic,
  in_place,
  host_memory,
  managed_memory,
  not_contiguous,
  several_gpus,
  no_library,
  small,
  disagreement,
  versions,
  shared_gpu,
  busy,
  too_many_pairs,
  none,
};

}  // namespace troupe::collectives
