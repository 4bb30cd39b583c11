#pragma once

#include <link.h>

namespace troupe::device {

// Tells, for the price of one load, whether the process has loaded a library since `arm`.
// Every buffer of every call asks that, and dl_iterate_phdr would add a quarter to a small message.
//
// It loads an empty library, which is then the last in the loader's list until another is loaded.
class LibraryLoadWatcher {
 public:
  LibraryLoadWatcher() = default;
  LibraryLoadWatcher(const LibraryLoadWatcher&) = delete;
  LibraryLoadWatcher& operator=(const LibraryLoadWatcher&) = delete;
  ~LibraryLoadWatcher() { disarm(); }

  // True too while it is not armed.
  bool has_seen_load() const {
    return __atomic_load_n(&entry_->l_next, __ATOMIC_RELAXED) != nullptr;
  }

  void arm();
  void disarm();

 private:
  link_map nowhere_{.l_next = &nowhere_};
  link_map* entry_ = &nowhere_;
  void* library_ = nullptr;
};

}  // namespace troupe::device
