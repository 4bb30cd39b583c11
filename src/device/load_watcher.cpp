#include "device/load_watcher.h"

#include <dlfcn.h>

#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/limits.h"

namespace troupe::device {
namespace {

// Beside this library. Found as we are loaded, since a relative path may not hold later.
const std::string path = [] {
  Dl_info own{};
  dladdr(&path, &own);
  std::error_code unknown;
  return std::filesystem::absolute(own.dli_fname, unknown).replace_filename("libtroupe-empty.so");
}();

}  // namespace

void LibraryLoadWatcher::arm() {
  disarm();
  library_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library_ == nullptr || dlinfo(library_, RTLD_DI_LINKMAP, static_cast<void*>(&entry_)) != 0) {
    const std::string limits = limits_nearly_reached();
    fail(ErrorClass::other, "{}: {}{}",
         limits.empty() ? "Troupe's installation is incomplete" : "cannot load a part of Troupe",
         dlerror(), limits);
  }
}

void LibraryLoadWatcher::disarm() {
  entry_ = &nowhere_;
  if (library_ != nullptr) dlclose(std::exchange(library_, nullptr));
}

}  // namespace troupe::device
