#include "launcher/program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "launcher/elf.h"
#include "launcher/processes.h"

namespace troupe::launcher {
namespace {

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

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool is_of_mpich(const std::string& library) {
  return is_among(library,
                  {"libmpi.so.12", "libmpich.so.12", "libmpifort.so.12", "libmpichfort.so.12"});
}

std::string joined(const std::string& first, const std::string& second) {
  return first.empty() || second.empty() ? first + second : first + ":" + second;
}

}  // namespace

std::string find_program(const std::string& name, const Environment& environment) {
  if (name.find('/') != std::string::npos) return name;
  const auto search_path = environment.find("PATH");
  std::istringstream folders(
      joined(search_path != environment.end() ? search_path->second : "/usr/bin:/bin", "."));
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto candidate = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (is_runnable(candidate)) return candidate;
  }
  throw CannotRun(name, access(name.c_str(), F_OK) == 0 ? EACCES : ENOENT);
}

bool needs_mpich(const std::string& program) {
  return std::ranges::any_of(read_linkage(program).libraries, is_of_mpich);
}

void substitute_troupe(const std::string& program, bool has_mpich_abi, Environment& environment) {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const std::string folder = name_for_loader(prefix / "lib/troupe");
  const std::string mpich_front = folder + "/mpich/libmpi.so.12";
  std::string& library_path = environment["LD_LIBRARY_PATH"];
  library_path = joined(has_mpich_abi ? folder + "/mpich" : folder, library_path);
  environment.try_emplace("MPI4PY_LIBMPI", mpich_front);

  // An RPATH outranks the library path, and only preloading outranks that. A profiling library that
  // the user preloads must still come first.
  const auto preload = [&](const std::string& library) {
    environment["LD_PRELOAD"] = joined(environment["LD_PRELOAD"], library);
  };
  const Linkage linkage = read_linkage(program);
  for (const std::string& library : linkage.libraries) {
    if (is_among(library, {"libmpi.so.20", "libmpi.so.40", "libmpi_mpifh.so.40",
                           "libmpi_usempif08.so.40"})) {
      fail(ErrorClass::other,
           "\"{}\" was built for Open MPI ({}), whose binary interface Troupe does not have; build "
           "it again with Troupe's mpicc or mpifort, or use a build for MPICH with --abi mpich",
           program, library);
    }
    if (has_mpich_abi) continue;
    if (library == "libmpi_abi.so.1" && linkage.has_rpath)
      preload(fmt::format("{}/{}", folder, library));
    // MPICH itself would find no launcher that it knows, and run every rank as a world of one.
    if (is_of_mpich(library)) {
      fail(ErrorClass::other, "\"{}\" was built for MPICH or Intel MPI ({}); add --abi mpich",
           program, library);
    }
  }
  if (!has_mpich_abi) return;
  for (const char* library : {"libmpi.so.12", "libmpifort.so.12", "libmpicxx.so.12"})
    preload(fmt::format("{}/mpich/{}", folder, library));
}

}  // namespace troupe::launcher
