#include "topology/cpus.h"

#include <sched.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <vector>

#include "base/control_groups.h"
#include "base/error.h"

namespace troupe {
namespace {

// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file; version 1 has two, and -1 for no limit.
std::optional<long> quota_in(const std::filesystem::path& group) {
  long quota = 0;
  long period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max(quota / period, 1L);
}

std::vector<cpu_set_t> affinity_mask() {
  std::vector<cpu_set_t> mask(1);
  while (sched_getaffinity(0, mask.size() * sizeof(cpu_set_t), mask.data()) != 0) {
    if (errno != EINVAL) fail_system_call("read the CPU affinity mask");
    mask.resize(2 * mask.size());
  }
  return mask;
}

}  // namespace

void move_to(int cpu) {
  if (sched_getcpu() == cpu) return;
  const std::vector<cpu_set_t> mask = affinity_mask();
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (!CPU_ISSET_S(static_cast<std::size_t>(cpu), bytes, mask.data())) return;
  std::vector<cpu_set_t> only(mask.size());
  CPU_SET_S(static_cast<std::size_t>(cpu), bytes, only.data());
  if (sched_setaffinity(0, bytes, only.data()) == 0) sched_setaffinity(0, bytes, mask.data());
}

CpuSet allowed_cpus() {
  const std::vector<cpu_set_t> mask = affinity_mask();
  CpuSet cpus;
  for (std::size_t cpu = 0; cpu < mask.size() * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, mask.size() * sizeof(cpu_set_t), mask.data())) {
      cpus.insert(static_cast<int>(cpu));
    }
  }
  return cpus;
}

CpuSet common_to(CpuSet first, const CpuSet& second) {
  std::erase_if(first, [&](int cpu) { return !second.contains(cpu); });
  return first;
}

std::string to_text(const CpuSet& cpus) {
  std::string text;
  for (const int cpu : cpus) {
    if (!cpus.contains(cpu - 1)) {
      text += fmt::format("{}{}", text.empty() ? "" : ",", cpu);
    } else if (!cpus.contains(cpu + 1)) {
      text += fmt::format("-{}", cpu);
    }
  }
  return text;
}

std::optional<int> cpu_quota(const std::filesystem::path& root) {
  std::optional<int> tightest;
  for (const std::filesystem::path& group : control_groups("cpu", root)) {
    const auto quota = quota_in(group);
    if (quota && (!tightest || *quota < *tightest)) tightest = static_cast<int>(*quota);
  }
  return tightest;
}

}  // namespace troupe
