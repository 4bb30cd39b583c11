#include "transport/ucx/library.h"

#include <dlfcn.h>

#include <csignal>

#include "base/error.h"
#include "base/limits.h"
#include "transport/ucx/configuration.h"

namespace troupe::ucx {
namespace {

Library open_library() {
  Library library{.handle = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL)};
  if (library.handle == nullptr) {
    const std::string limits = limits_nearly_reached();
    fail(ErrorClass::other, "cannot load UCX, which carries data between nodes: {}{}", dlerror(),
         limits.empty() ? "; install it (libucx0 on Debian)" : limits);
  }
#define TROUPE_FIND(name) library.name = library.find<decltype(::name)>(#name);
  TROUPE_UCX_FUNCTIONS(TROUPE_FIND)
#undef TROUPE_FIND
  unsigned release = 0;
  library.ucp_get_version(&library.version.major, &library.version.minor, &release);
  return library;
}

// As it loads, before any call can stop it, UCX takes SIGSEGV, SIGHUP and others, and the thread's
// signal stack. This gives them back, and lets UCX take again only what the user has asked for.
void give_back_signals(const Library& library, const stack_t& signal_stack) {
  library.find<void(int on_error)>("ucs_debug_cleanup")(0);
  sigaltstack(&signal_stack, nullptr);
  set_global_default(library, "UCX_HANDLE_ERRORS", "none");
  set_global_default(library, "UCX_DEBUG_SIGNO", "0");
  library.find<void()>("ucs_debug_init")();
}

Library start_library() {
  // Then its global settings and its signal handlers belong to whoever loaded it.
  if (dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr) return open_library();
  stack_t signal_stack{};
  sigaltstack(nullptr, &signal_stack);
  const Library library = open_library();
  give_back_signals(library, signal_stack);
  // This is in time, as UCX loads its modules only when a context first needs them.
  set_global_default(library, "UCX_MODULES", workarounds::all_but_cuda_modules);
  return library;
}

}  // namespace

const Library& Library::load() {
  // UCX aborts if it runs out of descriptors or memory while it starts.
  if (const std::string limits = limits_nearly_reached(16, 32 << 20); !limits.empty())
    fail(ErrorClass::other, "there is no room to start UCX, which carries data between nodes{}",
         limits);
  static const Library library = start_library();
  return library;
}

void* Library::address_of(const char* name) const {
  void* function = dlsym(handle, name);
  if (function == nullptr)
    fail(ErrorClass::other, "this UCX lacks {}; install 1.13 or later", name);
  return function;
}

void Library::check(ucs_status_t status, const char* action) const {
  if (status == UCS_OK) return;
  const std::string limits = limits_nearly_reached();
  fail(status == UCS_ERR_NO_MEMORY ? ErrorClass::no_memory : ErrorClass::other,
       "UCX cannot {}: {}{}", action, ucs_status_string(status), limits);
}

}  // namespace troupe::ucx
