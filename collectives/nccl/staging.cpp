#include "collectives/nccl/staging.h"

#include "device/staging.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

template <typename Transfer>
Task step(Team team, Transfer transfer) {
  co_await Step(team, transfer);
}

// For a rank with host memory, in a reduction whose other ranks keep their data on GPUs.
Task receive_and_reduce(Team team, Destination destination, int from) {
  constexpr std::size_t segment = device::StagingBuffer::chunk_bytes;
  const Scratch room = team.scratch(segment);
  const std::size_t total = destination.buffer.size();
  for (std::size_t offset = 0; offset < total; offset += segment) {
    const std::span arrived = room.bytes().first(std::min(segment, total - offset));
    co_await Step(team, Receive{from, arrived});
    destination.write(offset, arrived);
  }
}

}  // namespace

Task stage_in_segments(Team team, Buffer input, Buffer output, std::size_t unit, OnHost on_host) {
  using device::StagingBuffer;
  const std::size_t segment = std::max(StagingBuffer::chunk_bytes / unit * unit, unit);

  StagingBuffer next = StagingBuffer::loading(input.clipped_slice(0, segment));
  StagingBuffer last;
  for (std::size_t offset = 0; offset < std::max(input.size(), output.size()); offset += segment) {
    const StagingBuffer operand =
        std::exchange(next, StagingBuffer::loading(input.clipped_slice(offset + segment, segment)));
    StagingBuffer result(output.clipped_slice(offset, segment));
    co_await Until(team.engine(), [&] { return operand.is_done(); });
    co_await on_host(team, operand.bytes(), result.bytes());
    result.start_storing();
    co_await Until(team.engine(), [&] { return last.is_done(); });
    last = std::move(result);
  }
  co_await Until(team.engine(), [&] { return last.is_done(); });
}

Task staged_send(const Team& team, const Buffer& data, int to) {
  return stage_in_segments(team, data, {}, 1,
                           [to](const Team& pair, const Buffer& segment, const Buffer& /*none*/) {
                             return step(pair, Send{to, segment});
                           });
}

Task staged_receive(const Team& team, const Destination& destination, int from) {
  if (destination.kernel != nullptr) return receive_and_reduce(team, destination, from);
  return stage_in_segments(team, {}, destination.buffer, 1,
                           [from](const Team& pair, const Buffer& /*none*/, const Buffer& segment) {
                             return step(pair, Receive{from, segment});
                           });
}

}  // namespace troupe::collectives
