#include "base/threads.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>

namespace troupe {
namespace {

// Whether the program handles a signal, which could wake any thread. Handlers for the signals that
// only end the process do not count.
bool has_signal_handler() {
  constexpr std::array endings{SIGINT, SIGTERM, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    struct sigaction action{};
    if (std::ranges::count(endings, signal) == 0 && sigaction(signal, nullptr, &action) == 0 &&
        action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
      return true;
  }
  return false;
}

// If only another thread of this process could wake the thread, returns a text that identifies this
// particular sleep.
std::optional<std::string> sleep_of(const Thread& thread, std::span<const std::byte> held_lock) {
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
      (operation & FUTEX_PRIVATE_FLAG) == 0 || timeout != 0 ||
      address - reinterpret_cast<std::uintptr_t>(held_lock.data()) < held_lock.size())
    return std::nullopt;
  std::ifstream status(fmt::format("/proc/self/task/{}/status", thread.id));
  std::string line;
  while (std::getline(status, line) && !line.starts_with("voluntary_ctxt_switches")) continue;
  return line;
}

}  // namespace

std::vector<Thread> running_threads() {
  std::vector<Thread> threads;
  std::error_code unknown;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", unknown)) {
    Thread& thread = threads.emplace_back(Thread{std::stoi(entry.path().filename())});
    std::getline(std::ifstream(entry.path() / "comm"), thread.name);
  }
  return threads;
}

// Two threads that hand work back and forth may each be asleep when it is looked at. But if each is
// in the same sleep at a second look, all were asleep in between.
std::vector<Thread> active_threads(std::span<const std::byte> held_lock) {
  std::vector<Thread> threads = running_threads();
  if (has_signal_handler()) return threads;
  std::map<pid_t, std::optional<std::string>> sleeps;
  for (const Thread& thread : threads) sleeps[thread.id] = sleep_of(thread, held_lock);
  threads = running_threads();
  std::erase_if(threads, [&](const Thread& thread) {
    return sleeps[thread.id] && sleeps[thread.id] == sleep_of(thread, held_lock);
  });
  return threads;
}

std::thread start_library_thread(std::function<void()> run) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> blocked(&before);
  return std::thread(std::move(run));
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
