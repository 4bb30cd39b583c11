#include "launcher/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace troupe::launcher {

void set_entry(Environment& environment, const std::string& entry) {
  const std::size_t equals = entry.find('=');
  if (equals != std::string::npos) environment[entry.substr(0, equals)] = entry.substr(equals + 1);
}

std::string_view value_in(const Environment& environment, const std::string& name) {
  const auto entry = environment.find(name);
  return entry == environment.end() ? "" : trimmed(entry->second);
}

bool has_prefix_among(std::string_view name, std::span<const char* const> prefixes) {
  return std::ranges::any_of(prefixes, [&](const char* each) { return name.starts_with(each); });
}

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) set_entry(environment, *entry);
  return environment;
}

std::vector<std::string> entries_of(const Environment& environment) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : environment)
    entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace troupe::launcher
