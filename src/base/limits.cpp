#include "base/limits.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <optional>

#include "base/control_groups.h"

namespace troupe {
namespace {

constexpr std::size_t thread_stack_bytes = 16 << 20;  // Twice the usual.

// Memory to free when an allocation fails, so that the error message can be made. It is never
// touched, and is small enough to go back to the heap and not to the kernel.
std::atomic<void*> reserve = std::malloc(64 << 10);

rlim_t limit_on(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

std::string describe(int resource, const char* name, char option, bool is_in_bytes) {
  const rlim_t limit = limit_on(resource);
  if (limit == RLIM_INFINITY) return "";
  return fmt::format("; the limit on {} is {}{} (raise it with `ulimit -{}`)", name,
                     is_in_bytes ? limit >> 10 : limit, is_in_bytes ? " KiB" : "", option);
}

// The number after the word `key`, or with no key the first.
std::optional<std::uint64_t> number_in(const std::filesystem::path& path, const char* key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) continue;
  std::uint64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

bool is_short_of_descriptors(int count) {
  int unused = 0;
  for (auto number = static_cast<int>(limit_on(RLIMIT_NOFILE)); number > 0 && unused < count;) {
    unused += fcntl(--number, F_GETFD) < 0 ? 1 : 0;
  }
  return unused < count;
}

bool is_short_of_memory(std::size_t bytes) {
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return trial == MAP_FAILED || munmap(trial, bytes) != 0;
}

}  // namespace

std::string locked_memory_limit() { return describe(RLIMIT_MEMLOCK, "locked memory", 'l', true); }

std::string memory_limits(const char* root) {
  std::free(reserve.exchange(nullptr));
  std::string text =
      describe(RLIMIT_AS, "address space", 'v', true) + describe(RLIMIT_DATA, "data", 'd', true);
  // After mlockall, every allocation counts as locked.
  if (number_in(std::filesystem::path(root) / "proc/self/status", "VmLck:") > 0U)
    text += locked_memory_limit();

  const auto host_bytes =
      static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  std::uint64_t tightest = host_bytes;
  std::string source;
  for (const std::filesystem::path& group : control_groups("memory", root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      const std::uint64_t bytes = number_in(group / name).value_or(tightest);
      if (bytes < tightest) std::tie(tightest, source) = std::pair(bytes, name);
    }
  }
  if (!source.empty()) {
    text += fmt::format(
        "; the control group's limit on memory is {} MiB ({}; ask the scheduler or "
        "the container for more)",
        tightest >> 20, source);
  }
  return text.empty() ? fmt::format("; this host has {} MiB of memory", host_bytes >> 20) : text;
}

std::string limit_behind(int error_number) {
  switch (error_number) {
    case EMFILE:
      return describe(RLIMIT_NOFILE, "open files", 'n', false);
    case ENFILE:  // Its value is in a file, which cannot be opened now.
      return "; the host's limit on open files is reached (raise it with `sysctl fs.file-max`)";
    case ENOMEM:
      return memory_limits();
    case EAGAIN:  // From making a process or a thread, or mapping memory that must be locked.
      return is_short_of_memory(thread_stack_bytes)
                 ? memory_limits()
                 : describe(RLIMIT_NPROC, "processes and threads", 'u', false);
    default:
      return "";
  }
}

std::string limits_nearly_reached(int descriptors, std::size_t bytes) {
  const std::string memory = is_short_of_memory(bytes) ? memory_limits() : "";
  return is_short_of_descriptors(descriptors) ? limit_behind(EMFILE) + memory : memory;
}

std::uint64_t count_kills_for_memory(const char* root) {
  for (const std::filesystem::path& group : control_groups("memory", root)) {
    for (const char* name : {"memory.events", "memory.oom_control"}) {
      if (const auto count = number_in(group / name, "oom_kill")) return *count;
    }
  }
  return 0;
}

}  // namespace troupe
