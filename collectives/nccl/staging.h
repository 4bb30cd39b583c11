#pragma once

#include <functional>

#include "collectives/team.h"

namespace troupe::collectives {

using OnHost = std::function<Task(const Team&, const Buffer&, const Buffer&)>;

// Pipelined staging. Runs `on_host` on one segment of the buffers after another, while the next
// leaves the GPU and the last enters it. Either buffer may be empty; if not, they are of one size.
// Segments are whole numbers of `unit` bytes, and the same on every rank, whatever its memory.
Task stage_in_segments(Team team, Buffer input, Buffer output, std::size_t unit, OnHost on_host);

// One end of a message, in such segments.
Task staged_send(const Team& team, const Buffer& data, int to);
Task staged_receive(const Team& team, const Destination& destination, int from);

}  // namespace troupe::collectives
