#include "launcher/processes.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace troupe::launcher {
namespace {

std::vector<cpu_set_t> mask_of(const CpuSet& cpus) {
  std::vector<cpu_set_t> mask(
      cpus.empty() ? 0 : static_cast<std::size_t>(*cpus.rbegin() / CPU_SETSIZE + 1));
  for (const int cpu : cpus)
    CPU_SET_S(static_cast<std::size_t>(cpu), mask.size() * sizeof(cpu_set_t), mask.data());
  return mask;
}

std::map<pid_t, std::vector<pid_t>> children_by_parent() {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t process = to_whole_number(entry.path().filename().string()).value_or(0);
    if (process > 0) children[parent_of(process)].push_back(process);
  }
  return children;
}

}  // namespace

CannotRun::CannotRun(const std::string& program, int error_number)
    : std::runtime_error(fmt::format(
          "cannot run \"{}\" on {}: {}; {}", program, host_name(), std::strerror(error_number),
          error_number == ENOENT ? "check its name, PATH and, for a script, its first line"
                                 : "check that it is an executable program")),
      status(error_number == ENOENT ? 127 : 126) {}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  check_system_call(pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

void make_non_blocking(const Descriptor& descriptor) {
  check_system_call(fcntl(descriptor.get(), F_SETFL, O_NONBLOCK), "set up a pipe");
}

bool write_some(const Descriptor& stream, std::string& bytes) {
  const ssize_t written = write(stream.get(), bytes.data(), bytes.size());
  if (written > 0) bytes.erase(0, static_cast<std::size_t>(written));
  return written >= 0 || errno == EAGAIN;
}

Descriptor watch_signals(const sigset_t& signals) {
  return Descriptor(
      check_system_call(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));
}

Descriptor watch_children() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return watch_signals(signals);
}

int take_signal(const Descriptor& watcher) {
  signalfd_siginfo signal{};
  return read(watcher.get(), &signal, sizeof signal) > 0 ? static_cast<int>(signal.ssi_signo) : 0;
}

void make_room_for_descriptors(std::size_t count, const std::string& purpose) {
  const rlim_t needed = count + 32;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < needed) {
    fail(ErrorClass::other,
         "{} need {} open files, but the limit on {} is {}; raise it with `ulimit -Hn`", purpose,
         needed, host_name(), limit.rlim_max);
  }
  limit.rlim_cur =
      std::clamp(limit.rlim_cur, std::min(needed + 512, limit.rlim_max), limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

void close_as_exec_would(const std::set<int>& kept) {
  std::vector<int> open;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    open.push_back(to_whole_number(entry.path().filename().string()).value_or(-1));
  for (const int each : open) {
    if (!kept.contains(each) && fcntl(each, F_GETFD) == FD_CLOEXEC) close(each);
  }
}

pid_t spawn(const SpawnOptions& options) {
  const auto& [path, command, environment, standard_streams, cpus, has_own_session] = options;
  // We have threads, so the child may only make system calls: everything is prepared first.
  const std::vector<std::string> entries = entries_of(environment);
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(entries);
  const std::vector<cpu_set_t> mask = mask_of(cpus);
  const pid_t parent = getpid();
  Pipe report;

  // We wait for the exec anyway, so our pages need not be copied.
  const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    if (has_own_session) setsid();
    if (!mask.empty()) sched_setaffinity(0, mask.size() * sizeof(cpu_set_t), mask.data());
    for (int number = 0; const int stream : standard_streams) dup2(stream, number++);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    execve(path.c_str(), argv.data(), envp.data());
    const int error_number = errno;
    write_all(report.writer.get(),
              {reinterpret_cast<const char*>(&error_number), sizeof error_number});
    _exit(1);
  }

  check_system_call(child, "start a process");
  report.writer = {};
  int error_number = 0;
  if (read(report.reader.get(), &error_number, sizeof error_number) > 0)
    throw CannotRun(command.front(), error_number);
  return child;
}

int wait_for_exit(pid_t child, Clock::time_point deadline) {
  const Descriptor exits = watch_children();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline) kill(child, SIGKILL);
    std::array<pollfd, 1> exited{{{exits.get(), POLLIN}}};
    poll_until(exited, Clock::now() < deadline ? deadline : never);
    take_signal(exits);
  }
  return status;
}

void adopt_orphans() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, we would never learn an exit status.
}

void signal_descendants(int signal) {
  auto children = children_by_parent();
  for (std::vector<pid_t> parents{getpid()}; !parents.empty();) {
    const std::vector<pid_t> found = std::exchange(children[parents.back()], {});
    parents.pop_back();
    for (const pid_t child : found) kill(child, signal);
    parents.insert(parents.end(), found.begin(), found.end());
  }
}

void kill_descendants() {
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    bool killed_any = false;
    auto children = children_by_parent();
    for (const pid_t child : children[getpid()]) {
      killed_any |= kill(child, SIGKILL) == 0 && waitpid(child, nullptr, 0) == child;
    }
    if (!killed_any) return;
  }
}

}  // namespace troupe::launcher
