#pragma once

#include <array>

#include "base/system.h"

namespace troupe::launcher {

// Has the kernel kill our process group if this process dies while the object exists. That ends the
// ranks behind their wrapper scripts even when no part of mpirun is left to do so.
class Lifeline {
 public:
  Lifeline();
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;
  ~Lifeline();

 private:
  std::array<Descriptor, 2> ends_;
};

}  // namespace troupe::launcher
