#pragma once

#include "collectives/team.h"

namespace troupe::collectives {

template <typename Start>
Task on_packed_copies(Team team, Buffer input, Buffer output, const Start& start) {
  const Scratch scratch = team.scratch(input.size());
  input.read(0, scratch.bytes());
  co_await start(team, scratch.bytes(), scratch.bytes().first(output.size()));
  output.write(0, scratch.bytes().first(output.size()));
}

// Reductions work on packed bytes. Runs start(team, input, output) on the buffers themselves if
// they are plain, and otherwise in place on a packed copy. The output is no longer than the
// input, and `start` outlives the task.
template <typename Start>
Task on_packed(const Team& team, const Buffer& input, const Buffer& output, const Start& start) {
  if (input.is_plain() && output.is_plain()) return start(team, input.bytes(), output.bytes());
  return on_packed_copies(team, input, output, start);
}

}  // namespace troupe::collectives
