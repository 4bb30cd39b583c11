#include "device/load_watcher.h"

#include <dlfcn.h>

#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/loaded_library.h"

namespace troupe::device {

void LibraryLoadWatcher::arm() {
  disarm();
  const std::filesystem::path path = core_library_path().parent_path() / "libtroupe-empty.so";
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
