// The Python interpreter that a rank may be running in, as with mpi4py. The library is not linked
// to Python, and finds these few functions of its public interface by name.
#pragma once

#include <span>

namespace troupe::interpreter {

// Python holds back its output for a pipe or a file, and a rank that is killed would take that with
// it. If Python is running, this has it write each line out, from its next statement on.
void buffer_streams_by_lines();

// Python keeps a copy of the environment, which a script may hand to a child. If Python is running,
// this brings those variables up to date there.
void update_environment(std::span<const char* const> names);

// After an uncaught exception Python waits for its other threads and its child processes, which
// may wait for ever for the thread that has gone. If Python is running, this limits that wait.
void limit_wait_for_threads();
// Whether there has been one since `limit_wait_for_threads`.
bool has_had_uncaught_exception();

// Flushes Python's streams, waiting a second at most. Call it only just before an abrupt exit,
// since the caller loses the GIL.
void flush_streams();

// Whether Python was running at `buffer_streams_by_lines`, and has since been finalized.
bool has_ended();

}  // namespace troupe::interpreter
