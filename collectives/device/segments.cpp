#include "collectives/device/segments.h"

#include "device/stage.h"
#include "engine/until.h"

namespace troupe::collectives {
namespace {

template <typename Transfer>
Task step(Team team, Transfer transfer) {
  co_await Step(team, transfer);
}

}  // namespace

Task in_segments(Team team, Buffer input, Buffer output, std::size_t unit, OnHost on_host) {
  using device::Stage;
  const std::size_t segment = std::max(Stage::chunk_bytes / unit * unit, unit);

  Stage next = Stage::loading(input.clipped_slice(0, segment));
  Stage last;
  for (std::size_t offset = 0; offset < std::max(input.size(), output.size()); offset += segment) {
    const Stage operand =
        std::exchange(next, Stage::loading(input.clipped_slice(offset + segment, segment)));
    Stage result(output.clipped_slice(offset, segment));
    co_await Until(team.engine(), [&] { return operand.is_done(); });
    co_await on_host(team, operand.bytes(), result.bytes());
    result.start_storing();
    co_await Until(team.engine(), [&] { return last.is_done(); });
    last = std::move(result);
  }
  co_await Until(team.engine(), [&] { return last.is_done(); });
}

Task staged_send(const Team& team, const Buffer& data, int to) {
  return in_segments(team, data, {}, 1, [to](const Team& pair, Input segment, Output /*none*/) {
    return step(pair, Send{to, segment});
  });
}

Task staged_receive(const Team& team, const Buffer& data, int from) {
  return in_segments(team, {}, data, 1, [from](const Team& pair, Input /*none*/, Output segment) {
    return step(pair, Receive{from, segment});
  });
}

}  // namespace troupe::collectives
