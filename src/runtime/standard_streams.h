#pragma once

namespace troupe {

// Under a launcher the standard streams are pipes, for which the C library holds back kilobytes.
// Progress and prompts would not show, and a rank that is killed would take its last words with it.
// This makes them behave as on a terminal.
void buffer_streams_by_lines();

// Before exiting abruptly. Does not wait long for a stream that another thread is reading.
void flush_streams();

}  // namespace troupe
