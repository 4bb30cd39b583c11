// Keeping a rank's output from being delayed or lost in the C library's buffers.
#pragma once

namespace troupe {

// Under a launcher the standard streams are pipes, for which the C library buffers kilobytes.
// Progress and prompts would not show, and a rank that is killed would lose its last output. This
// makes them line-buffered, as on a terminal.
void buffer_streams_by_lines();

// Before exiting abruptly. Does not wait long for a stream that another thread is reading.
void flush_streams();

}  // namespace troupe
