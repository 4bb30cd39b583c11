// Starting and ending child processes, and the pipes and signals that go with them.
#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/system.h"
#include "launcher/clock.h"
#include "launcher/environment.h"
#include "topology/cpus.h"

namespace troupe::launcher {

// Why a program cannot run, with the exit status that a shell would give.
struct CannotRun : std::runtime_error {
  CannotRun(const std::string& program, int error_number);
  int status;
};

struct Pipe {
  Pipe();
  Descriptor reader;
  Descriptor writer;
};

void make_non_blocking(const Descriptor& descriptor);

// Writes what fits, and drops it from `bytes`. Returns false if the reader has gone.
bool write_some(const Descriptor& stream, std::string& bytes);
// Readable when one of the signals, which must be blocked, is pending.
Descriptor watch_signals(const sigset_t& signals);
Descriptor watch_children();
// The pending signal, or zero if there is none.
int take_signal(const Descriptor& watcher);
// Raises the limit on open files if need be. `purpose` is for the error, as in "12 ranks".
void make_room_for_descriptors(std::size_t count, const std::string& purpose);

// For a forked child: closes the descriptors that are marked close-on-exec, except those kept.
void close_as_exec_would(const std::set<int>& kept);

struct SpawnOptions {
  std::string path;
  std::vector<std::string> command;
  Environment environment;
  std::array<int, 3> standard_streams;
  CpuSet cpus;  // To bind it to, unless empty.
  bool has_own_session = false;
};
// The child dies if this process does. Throws CannotRun.
pid_t spawn(const SpawnOptions& options);
// Returns the wait status, having killed the child if it was still there at the deadline.
int wait_for_exit(pid_t child, Clock::time_point deadline);

// From now on, orphaned descendants become our children, so that we can find them.
void adopt_orphans();
void signal_descendants(int signal);
// Kills every descendant, and waits until they are gone.
void kill_descendants();

}  // namespace troupe::launcher
