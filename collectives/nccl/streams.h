// What calls on the program's streams need beyond others.
#pragma once

#include "collectives/nccl/start.h"

namespace troupe::collectives {

// The GPU of a call on a stream; null if it has none. Other ranks could not learn that this one's
// buffers do not suit NCCL, so those are refused.
device::Gpu* check_for_stream(std::span<const Buffer> buffers, device::Stream stream);

// Done at once if there is no GPU.
Task wait_for_stream(Engine& engine, device::Gpu* gpu, device::Stream stream);

// A send, a receive or both, which match only other calls on streams, in order. The task is done
// once NCCL has put them on the stream; or else it waits for the stream, and does them.
struct StreamTransfer {
  bool sends;
  Buffer data;
  const Member* peer;
};
Task route_transfers(NcclBackend& backend, Resources resources,
                     std::span<const StreamTransfer> transfers, device::Stream stream);

}  // namespace troupe::collectives
