// What the kernel says of this process's threads.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

struct Thread {
  pid_t id;
  std::string name;
};

// Empty if /proc cannot say.
std::vector<Thread> running_threads();

// If only another of this process's threads could wake it, the address of the futex that it sleeps
// on. So it is with the idle workers of OpenBLAS and OpenMP, but not with a thread that awaits a
// time or a descriptor.
std::optional<std::uintptr_t> futex_that_parks(const Thread& thread);

// Finds the threads that this thread starts during its life, among any that other threads do.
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

}  // namespace troupe
