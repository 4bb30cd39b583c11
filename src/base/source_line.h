// Turning a return address into a file and a line, for reports of deadlocks and leaks.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <tuple>

namespace troupe {

// A place in a program, in a form that another process can look up.
struct CodePlace {
  // A program or a library. If `offset` is zero, it is the text "file:line" itself.
  std::string file;
  std::uint64_t offset = 0;  // The address, as that file's debug information gives it.

  static CodePlace of_call_returning_to(const void* address);
  // Such as "ring.c:12". Empty if there is no debug information, or no addr2line to read it.
  std::string source_line() const;

  auto fields() { return std::tie(file, offset); }
  auto operator<=>(const CodePlace&) const = default;
};

}  // namespace troupe
