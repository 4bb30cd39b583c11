// This process's threads, and what the kernel says of them.
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace troupe {

struct Thread {
  pid_t id;
  std::string name;
};

// Empty if /proc cannot say.
std::vector<Thread> running_threads();

// The threads that could make progress without another thread waking them, all as of one moment.
// The deadlock detector needs this. The idle workers of OpenBLAS and OpenMP could not, but a thread
// that waits for a time or a descriptor could. So could one that waits for `held_lock`, which the
// caller is about to release.
std::vector<Thread> active_threads(std::span<const std::byte> held_lock);

// Starts a thread with every signal blocked, since signals are for the program's own threads.
std::thread start_library_thread(std::function<void()> run);

// Finds the threads that the calling thread starts while this object exists, and not those that
// other threads start meanwhile.
class NewThreads {
 public:
  NewThreads();
  NewThreads(const NewThreads&) = delete;
  NewThreads& operator=(const NewThreads&) = delete;
  ~NewThreads();

  std::vector<Thread> list() const;

 private:
  std::vector<Thread> before_ = running_threads();
  std::array<char, 16> own_name_{};
};

// The kernel's number for the calling thread. glibc has gettid only from 2.30.
inline pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace troupe
