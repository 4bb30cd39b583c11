// Reading the values of mpirun's options. Each reader throws on a mistake.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "launcher/mapping.h"

namespace troupe::launcher {

// `what` is what it counts, as in "ranks".
int read_count(std::string_view text, std::string_view what);
// Zero or more, and not necessarily whole.
double read_amount(std::string_view text, std::string_view option);

template <typename Meaning>
Meaning choose(std::string_view what, std::string_view word,
               std::initializer_list<std::pair<std::string_view, Meaning>> choices) {
  std::vector<std::string_view> names;
  for (const auto& [name, meaning] : choices) {
    if (name == lower_case(word)) return meaning;
    names.push_back(name);
  }
  fail(ErrorClass::argument, "{} is \"{}\", but must be one of {}", what, word,
       fmt::format("{}", fmt::join(names, ", ")));
}

// The value of --map-by, for the last of the mapping's programs.
void read_mapping(const std::string& text, Mapping& mapping, Binding& binding);
// The value of --bind-to.
void read_binding(std::string_view text, Binding& binding);

}  // namespace troupe::launcher
