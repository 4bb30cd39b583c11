#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace troupe {

// The kernel's numbers for this process's threads. Empty if /proc cannot say.
inline std::set<std::string> running_threads() {
  std::set<std::string> threads;
  std::error_code unknown;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", unknown))
    threads.insert(entry.path().filename());
  return threads;
}

}  // namespace troupe
