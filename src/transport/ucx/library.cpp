#include "transport/ucx/library.h"

#include <dlfcn.h>

#include <array>
#include <list>

#include "base/error.h"
#include "base/limits.h"
#include "base/system.h"
#include "transport/ucx/configuration.h"

namespace troupe::ucx {
namespace {

// UCX reads these as it loads, which is before it can be asked what ucx.conf says.
constexpr std::array<std::pair<const char*, const char*>, 3> defaults_for_loading{{
    // Without these two it would take SIGSEGV, SIGHUP and others.
    {"UCX_HANDLE_ERRORS", "none"},
    {"UCX_DEBUG_SIGNO", "0"},
    // Its CUDA module would initialise CUDA in a host-only program.
    {"UCX_MODULES", "^cuda"},
}};

Library open_library() {
  std::list<EnvironmentDefault> defaults;
  for (const auto& [name, value] : defaults_for_loading) defaults.emplace_back(name, value);
  Library library{.handle = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL)};
  if (library.handle == nullptr) {
    const std::string limits = limits_nearly_reached();
    fail(ErrorClass::other, "cannot load UCX, which carries data between nodes: {}{}", dlerror(),
         limits.empty() ? "; install it (libucx0 on Debian)" : limits);
  }
#define TROUPE_FIND(name) library.name = library.find<decltype(::name)>(#name);
  TROUPE_UCX_FUNCTIONS(TROUPE_FIND)
#undef TROUPE_FIND
  return library;
}

// Puts back the values from ucx.conf that our defaults have hidden.
void restore_hidden_settings(const Library& library) {
  bool is_changed = false;
  for (const auto& entry : defaults_for_loading) {
    const char* name = entry.first;
    const std::optional<std::string> value = configured_value(library, name);
    if (!value || std::getenv(name) != nullptr) continue;
    library.check(library.find<ucs_status_t(const char*, const char*)>("ucs_global_opts_set_value")(
                      name + setting_prefix.size(), value->c_str()),
                  fmt::format("take {}={} from ucx.conf", name, *value).c_str());
    is_changed = true;
  }
  if (is_changed) library.find<void()>("ucs_debug_init")();  // It installs the signal handlers.
}

}  // namespace

const Library& Library::load() {
  // UCX aborts if it runs out of either while it starts.
  if (const std::string limits = limits_nearly_reached(16, 32 << 20); !limits.empty())
    fail(ErrorClass::other, "there is no room to start UCX, which carries data between nodes{}",
         limits);
  static const Library library = [] {
    const bool was_loaded = dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
    const Library opened = open_library();
    if (!was_loaded) restore_hidden_settings(opened);
    return opened;
  }();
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
