#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <tuple>

namespace troupe {

// A place in a program, in a form that another process can look up.
struct CodePlace {
  std::string file;          // A program or a library. With no offset, "file:line" itself.
  std::uint64_t offset = 0;  // As its debug information counts.

  static CodePlace of_call_returning_to(const void* address);
  // Such as "ring.c:12". Empty if there is no debug information, or no addr2line to read it.
  std::string source_line() const;

  auto fields() { return std::tie(file, offset); }
  auto operator<=>(const CodePlace&) const = default;
};

}  // namespace troupe
