#include "launcher/program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <sstream>

#include "launcher/elf.h"
#include "launcher/processes.h"

namespace troupe::launcher {
namespace {

constexpr std::string_view standard_library = "libmpi_abi.so.1";

bool is_runnable(const std::filesystem::path& path) {
  std::error_code missing;
  return std::filesystem::is_regular_file(path, missing) && access(path.c_str(), X_OK) == 0;
}

// The dynamic loader's lists cannot quote a space or a colon, so such a folder goes by a
// descriptor.
std::string name_for_loader(const std::filesystem::path& folder) {
  if (folder.string().find_first_of(" :;") == std::string::npos) return folder;
  return fmt::format("/proc/{}/fd/{}", getpid(), open(folder.c_str(), O_PATH | O_CLOEXEC));
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

}  // namespace

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(joined(search_path ? search_path : "/usr/bin:/bin", "."));
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto candidate = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (is_runnable(candidate)) return candidate;
  }
  throw CannotRun(name, access(name.c_str(), F_OK) == 0 ? EACCES : ENOENT);
}

void put_troupe_under(const std::string& program, Environment& environment) {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const std::string folder = name_for_loader(prefix / "lib/troupe");
  environment["LD_LIBRARY_PATH"] = joined(folder, environment["LD_LIBRARY_PATH"]);

  // An RPATH outranks the library path, and only preloading outranks that. A profiling library that
  // the user preloads must still come first.
  const Linkage linkage = read_linkage(program);
  if (linkage.has_rpath && std::ranges::count(linkage.libraries, standard_library) > 0) {
    environment["LD_PRELOAD"] =
        joined(environment["LD_PRELOAD"], fmt::format("{}/{}", folder, standard_library));
  }
}

}  // namespace troupe::launcher
