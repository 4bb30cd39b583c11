// Binds each library of a process to the front that it was linked with.
//
// The dynamic loader binds a name to its first definition, which goes wrong in two ways:
//
// - Every front defines MPI_Send. If one is in the global scope it gets the others' callers too,
//   whose constants and statuses it would misread. No ABI has symbol versions to prevent that.
// - Fortran's markers, such as MPI_IN_PLACE, are common blocks that are known by their addresses. A
//   library loaded with RTLD_LOCAL may have a copy of its own.
//
// So as each library is initialised, its references to those names are corrected. Calls then cost
// nothing more. A profiler's definitions are left in force.
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "base/loaded_library.h"

namespace troupe {
namespace {

struct FrontLibrary {
  std::string_view soname;
  std::string_view debian_soname = soname;
  void* handle = nullptr;  // Never closed: the core's objects have code in a front.
};

// The C and Fortran libraries of one ABI.
struct Front {
  bool is_loaded() const { return libraries.front().handle != nullptr; }
  bool serves(const LoadedLibrary& user) const {
    return std::ranges::any_of(libraries, [&](const FrontLibrary& library) {
      return user.needs(library.soname) || user.needs(library.debian_soname);
    });
  }
  // 0 if it has no such symbol.
  std::uintptr_t address_of(const char* symbol) const {
    for (const FrontLibrary& library : libraries) {
      if (void* address = library.handle ? dlsym(library.handle, symbol) : nullptr)
        return reinterpret_cast<std::uintptr_t>(address);
    }
    return 0;
  }

  std::array<FrontLibrary, 2> libraries;
};

// Guarded by the loader, which initialises one library at a time.
constinit std::array fronts{
    Front{{FrontLibrary{"libmpi_abi.so.1"}, FrontLibrary{"libtroupe-fortran.so.1"}}},
    Front{{FrontLibrary{"libmpi.so.12", "libmpich.so.12"},
           FrontLibrary{"libmpifort.so.12", "libmpichfort.so.12"}}},
};

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool is_marker_name(std::string_view symbol) {
  return starts_with_any(symbol, {"mpipriv", "mpifcmb", "MPIR_F08_", "__mpi_f08_link_constants_"});
}

bool is_mpi_name(std::string_view symbol) {
  return starts_with_any(symbol, {"MPI", "PMPI", "mpi", "pmpi", "__mpi_", "troupe_"});
}

void share_markers(const LoadedLibrary& user, const Front& own, const LoadedLibrary& program) {
  if (&user == &program) return;
  for (const LoadedLibrary::Relocation& reference : user.relocations(is_marker_name)) {
    // The program's code has the address of its copy built in, so that copy serves everyone.
    if (program.contains(reference.target())) continue;
    if (const std::uintptr_t address = own.address_of(reference.symbol))
      user.rebind(reference, address);
  }
}

void avoid_other_front(const LoadedLibrary& user, const Front& own, const Front& other) {
  void* const global_scope = dlopen(nullptr, RTLD_LAZY);
  for (const LoadedLibrary::Relocation& reference : user.relocations(is_mpi_name)) {
    const std::uintptr_t right = own.address_of(reference.symbol);
    const std::uintptr_t wrong = other.address_of(reference.symbol);
    if (right == 0 || wrong == 0) continue;
    const std::uintptr_t target =
        reference.is_unresolved
            ? reinterpret_cast<std::uintptr_t>(dlsym(global_scope, reference.symbol))
            : reference.target();
    // What the global scope lacks now, the other front may bring to it later.
    if (target == wrong || (reference.is_unresolved && target == 0)) user.rebind(reference, right);
  }
  dlclose(global_scope);
}

void bind_to_own_front(const LoadedLibrary& user, const LoadedLibrary& program) {
  const auto serves_user = [&](const Front& front) { return front.serves(user); };
  if (std::ranges::count_if(fronts, serves_user) != 1) return;
  const Front& own = *std::ranges::find_if(fronts, serves_user);
  share_markers(user, own, program);
  for (const Front& other : fronts) {
    if (&other != &own && other.is_loaded()) avoid_other_front(user, own, other);
  }
  dlerror();  // The program must not see our failed look-ups.
}

// Returns whether it is a library of a front.
bool note_if_front(const LoadedLibrary& loaded) {
  for (Front& front : fronts) {
    for (FrontLibrary& library : front.libraries) {
      if (library.handle != nullptr || !loaded.has_soname(library.soname)) continue;
      library.handle = dlopen(loaded.path(), RTLD_LAZY | RTLD_NOLOAD);
      return true;
    }
  }
  return false;
}

}  // namespace
}  // namespace troupe

// The C library's start-up code in every library calls this profiling hook, if it is defined, after
// relocation and before the library's constructors. The loader has no other such hook. It may run
// before the core's own constructors.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __gmon_start__() try {
  using namespace troupe;
  const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  const std::vector<LoadedLibrary> libraries = LoadedLibrary::all();
  const auto loaded =
      std::ranges::find_if(libraries, [&](const auto& each) { return each.contains(caller); });
  if (loaded == libraries.end()) return;
  if (!note_if_front(*loaded)) return bind_to_own_front(*loaded, libraries.front());
  for (const LoadedLibrary& each : libraries) bind_to_own_front(each, libraries.front());
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  // Nothing may be thrown through the loader. Whoever loads will run out too, and can say so.
}
