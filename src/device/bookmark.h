#pragma once

#include <link.h>

namespace troupe::device {

// Tells, for the price of one load, whether the process has loaded a library since it was placed.
// Every buffer of every call asks that, and dl_iterate_phdr would add a quarter to a small message.
//
// The bookmark is an empty library of our own, at the end of the loader's list.
class Bookmark {
 public:
  Bookmark() = default;
  Bookmark(const Bookmark&) = delete;
  Bookmark& operator=(const Bookmark&) = delete;
  ~Bookmark() { remove(); }

  // True too while it is not placed.
  bool is_passed() const { return __atomic_load_n(&entry_->l_next, __ATOMIC_RELAXED) != nullptr; }

  void place();
  void remove();

 private:
  link_map nowhere_{.l_next = &nowhere_};
  link_map* entry_ = &nowhere_;
  void* library_ = nullptr;
};

}  // namespace troupe::device
