#include "base/threads.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace troupe {

std::vector<Thread> running_threads() {
  std::vector<Thread> threads;
  std::error_code unknown;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", unknown)) {
    Thread& thread = threads.emplace_back(Thread{std::stoi(entry.path().filename())});
    std::getline(std::ifstream(entry.path() / "comm"), thread.name);
  }
  return threads;
}

std::optional<std::uintptr_t> futex_that_parks(const Thread& thread) {
  // The number of the system call that it is in, and then the arguments.
  std::ifstream call(fmt::format("/proc/self/task/{}/syscall", thread.id));
  long number = 0;
  std::uintptr_t address = 0;
  std::uint64_t operation = 0;
  std::uint64_t value = 0;
  std::uintptr_t timeout = 0;
  call >> number >> std::hex >> address >> operation >> value >> timeout;
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  if (!call || number != SYS_futex || (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) ||
      (operation & FUTEX_PRIVATE_FLAG) == 0 || timeout != 0)
    return std::nullopt;
  return address;
}

// A thread inherits its starter's name. So those of other threads have a name that was in use
// before, and ours have the one that is set here, or one of their own choosing.
NewThreads::NewThreads() {
  prctl(PR_GET_NAME, own_name_.data());
  if (before_.size() > 1) prctl(PR_SET_NAME, "troupe");
}

NewThreads::~NewThreads() { prctl(PR_SET_NAME, own_name_.data()); }

std::vector<Thread> NewThreads::list() const {
  std::vector<Thread> started = running_threads();
  std::erase_if(started, [&](const Thread& thread) {
    return std::ranges::any_of(before_, [&](const Thread& old) {
      return old.id == thread.id || (before_.size() > 1 && old.name == thread.name);
    });
  });
  return started;
}

}  // namespace troupe
