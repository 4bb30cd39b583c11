#include "launcher/processes.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.h"

namespace troupe::launcher {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<cpu_set_t> mask_of(const CpuSet& cpus) {
  std::vector<cpu_set_t> mask(
      cpus.empty() ? 0 : static_cast<std::size_t>(*cpus.rbegin() / CPU_SETSIZE + 1));
  for (const int cpu : cpus)
    CPU_SET_S(static_cast<std::size_t>(cpu), mask.size() * sizeof(cpu_set_t), mask.data());
  return mask;
}

std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t process = std::atoi(entry.path().filename().c_str());
    std::string line;
    if (process <= 0 || !std::getline(std::ifstream(entry.path() / "stat"), line, '\0')) continue;
    std::istringstream after_name(line.substr(line.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (after_name >> state >> parent && parent == getpid()) children.push_back(process);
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

pid_t spawn(const std::string& path, const std::vector<std::string>& command,
            const Environment& environment, const CpuSet& cpus,
            const std::array<int, 3>& standard_streams) {
  // We have threads, so the child may only make system calls: everything is prepared first.
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment)
    entries.push_back(fmt::format("{}={}", name, value));
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(entries);
  const std::vector<cpu_set_t> mask = mask_of(cpus);
  const pid_t parent = getpid();
  Pipe report;

  const pid_t child = check_system_call(fork(), "start a process");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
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

  report.writer = {};
  int error_number = 0;
  if (read(report.reader.get(), &error_number, sizeof error_number) > 0)
    throw CannotRun(command.front(), error_number);
  return child;
}

void adopt_orphans() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, we would never learn an exit status.
}

void kill_descendants() {
  while (waitpid(-1, nullptr, WNOHANG) >= 0) {
    bool killed_any = false;
    for (const pid_t child : own_children()) {
      killed_any |= kill(child, SIGKILL) == 0 && waitpid(child, nullptr, 0) == child;
    }
    if (!killed_any) return;
  }
}

}  // namespace troupe::launcher
