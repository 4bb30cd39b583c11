// Which CPUs this process may use, and for how much of the time.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

namespace troupe {

// The operating system's CPU numbers.
using CpuSet = std::set<int>;
inline constexpr int most_cpus = 1 << 16;  // Linux allows 8,192.

CpuSet allowed_cpus();

// Moves this thread there, if it may run there, and leaves it free to move on.
void move_to(int cpu);

CpuSet common_to(CpuSet first, const CpuSet& second);

// As in "0-3,8".
std::string to_text(const CpuSet& cpus);

// The tightest CPU quota of this process's control group and its ancestors, in whole CPUs and at
// least one. Tests pass another `root` for the file system.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace troupe
