// Reads which libraries a program needs, to tell which MPI it was built for.
#pragma once

#include <string>
#include <vector>

namespace troupe::launcher {

// How a program finds its shared libraries.
struct Linkage {
  std::vector<std::string> libraries;
  bool has_rpath = false;  // As opposed to a RUNPATH, or neither.
};

// Empty for anything but a dynamically linked program of this machine's kind.
Linkage read_linkage(const std::string& program);

}  // namespace troupe::launcher
