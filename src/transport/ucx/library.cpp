#include "transport/ucx/library.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/limits.h"
#include "base/system.h"

namespace troupe::ucx {
namespace {

void* find(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr)
    fail(ErrorClass::other, "this UCX lacks {}; install 1.13 or later", name);
  return function;
}

}  // namespace

Library Library::load() {
  // UCX aborts if it runs out of either while it starts.
  if (const std::string limits = limits_nearly_reached(16, 32 << 20); !limits.empty())
    fail(ErrorClass::other, "there is no room to start UCX, which carries data between nodes{}",
         limits);
  // UCX reads these as it loads. Without them it would take SIGSEGV, SIGHUP and others.
  const EnvironmentDefault no_error_handlers("UCX_HANDLE_ERRORS", "none");
  const EnvironmentDefault no_debug_signal("UCX_DEBUG_SIGNO", "0");
  // Its CUDA module would initialise CUDA in a host-only program.
  const EnvironmentDefault no_cuda("UCX_MODULES", "^cuda");
  void* library = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string limits = limits_nearly_reached();
    fail(ErrorClass::other, "cannot load UCX, which carries data between nodes: {}{}", dlerror(),
         limits.empty() ? "; install it (libucx0 on Debian)" : limits);
  }
#define TROUPE_FIND(name) .name = reinterpret_cast<decltype(&::name)>(find(library, #name)),
  return {TROUPE_UCX_FUNCTIONS(TROUPE_FIND)};
}

void Library::check(ucs_status_t status, const char* action) const {
  if (status == UCS_OK) return;
  const std::string limits = limits_nearly_reached();
  fail(status == UCS_ERR_NO_MEMORY ? ErrorClass::no_memory : ErrorClass::other,
       "UCX cannot {}: {}{}", action, ucs_status_string(status), limits);
}

}  // namespace troupe::ucx
