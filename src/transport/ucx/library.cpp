#include "transport/ucx/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/limits.h"
#include "base/loaded_library.h"
#include "base/settings.h"
#include "transport/ucx/configuration.h"

namespace troupe::ucx {
namespace {

struct Choice {
  std::string file;
  bool is_bundled;
  const char* remedy;  // For when it cannot be loaded.
};

Choice choose_library() {
  if (std::string file = read_settings(environ).ucx_library; !file.empty())
    return {std::move(file), false, "; set TROUPE_UCX_LIBRARY to the path of a libucp.so.0"};
  // cmake/bundle.py gives it this name.
  const auto bundled = core_library_path().parent_path() / "bundled/libucp.troupe.so.0";
  if (access(bundled.c_str(), F_OK) == 0) return {bundled, true, "; install Troupe again"};
  return {"libucp.so.0", false, "; install it (libucx0 on Debian)"};
}

Library open_library(const Choice& choice) {
  Library library{.handle = dlopen(choice.file.c_str(), RTLD_NOW | RTLD_LOCAL),
                  .is_bundled = choice.is_bundled};
  if (library.handle == nullptr) {
    const std::string reason = dlerror();
    const std::string limits = limits_nearly_reached();
    fail(ErrorClass::other, "cannot load UCX, which carries data between nodes: {}{}", reason,
         limits.empty() ? choice.remedy : limits);
  }
  if (!library.has("ucp_get_version"))
    fail(ErrorClass::other, "{} is not UCX's main library{}", choice.file, choice.remedy);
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
  const Choice choice = choose_library();
  // Then its global settings and its signal handlers belong to whoever loaded it.
  if (!choice.is_bundled && dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD) != nullptr)
    return open_library(choice);
  stack_t signal_stack{};
  sigaltstack(nullptr, &signal_stack);
  const Library library = open_library(choice);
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

std::string Library::symbol_for(const char* name) const {
  return std::string(is_bundled ? "troupe_" : "") + name;
}

bool Library::has(const char* name) const {
  return dlsym(handle, symbol_for(name).c_str()) != nullptr;
}

void* Library::address_of(const char* name) const {
  void* function = dlsym(handle, symbol_for(name).c_str());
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
