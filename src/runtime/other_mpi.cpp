#include "runtime/other_mpi.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"

namespace troupe {
namespace {

// A loaded MPI library. These two calls are the same in every ABI, and allowed at any time. They
// are found by their PMPI names, which leaves out serial stubs of MPI: those are meant to be worlds
// of one.
struct LoadedMpi {
  std::string path;
  int (*ask_if_initialized)(int* flag);
  int (*get_library_version)(char* text, int* length);

  bool is_running() const {
    int flag = 0;
    return ask_if_initialized(&flag) == 0 && flag != 0;
  }
  // A library that passes calls on to Troupe gives its version too.
  bool is_troupe() const {
    std::string version(8192, '\0');  // The longest that any ABI allows.
    int length = 0;
    get_library_version(version.data(), &length);
    return version.find("Troupe") != std::string::npos;
  }
};

class LoadedMpis {
 public:
  std::vector<LoadedMpi> list() {
    const std::scoped_lock lock(mutex_);
    for (std::string& path : new_libraries()) {
      if (seen_.insert(path).second) inspect(std::move(path));
    }
    return mpis_;
  }

 private:
  // The paths of all loaded libraries, or none if no library has been loaded since the last call.
  std::vector<std::string> new_libraries() {
    struct Search {
      unsigned long long known_count;
      unsigned long long count = 0;
      std::vector<std::string> paths;
    } search{load_count_};
    const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* argument) {
      auto& found = *static_cast<Search*>(argument);
      found.count = library->dlpi_adds;
      if (found.count == found.known_count) return 1;
      found.paths.emplace_back(library->dlpi_name);
      return 0;
    };
    dl_iterate_phdr(visit, &search);
    load_count_ = search.count;
    return std::move(search.paths);
  }

  void inspect(std::string path) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return;
    void* initialized = dlsym(library, "PMPI_Initialized");
    void* version = dlsym(library, "PMPI_Get_library_version");
    Dl_info owner{};
    // dlsym also searches the library's dependencies, which are inspected separately.
    if (initialized == nullptr || version == nullptr || dladdr(initialized, &owner) == 0 ||
        path != owner.dli_fname || dlsym(library, "troupe_join") != nullptr) {
      dlclose(library);
      return;
    }
    // It stays open, so that these stay valid.
    mpis_.push_back({std::move(path), reinterpret_cast<int (*)(int*)>(initialized),
                     reinterpret_cast<int (*)(char*, int*)>(version)});
  }

  std::mutex mutex_;
  unsigned long long load_count_ = 0;
  std::set<std::string> seen_;
  std::vector<LoadedMpi> mpis_;
};

}  // namespace

void refuse_other_running_mpi() {
  static auto& loaded = *new LoadedMpis;
  for (const LoadedMpi& mpi : loaded.list()) {
    if (!mpi.is_running() || mpi.is_troupe()) continue;
    fail(ErrorClass::other,
         "this process has initialised another MPI ({}), in which it is a world of its own. Load "
         "what was built for MPICH or Intel MPI only after the world is formed, and libmpi.so.12 "
         "by that name, not by a path; build anything else again with Troupe's mpicc or mpifort",
         mpi.path);
  }
}

void refuse_other_running_mpi_at_exit() {
  static const pid_t rank_process = getpid();
  std::atexit([] {
    try {
      if (getpid() == rank_process) refuse_other_running_mpi();
    } catch (const Error& error) {
      std::fflush(nullptr);
      log_line(error.what());
      _exit(1);
    }
  });
}

}  // namespace troupe
