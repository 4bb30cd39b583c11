// Environment variables as a map, and as the NAME=value entries that the system uses.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::launcher {

using Environment = std::map<std::string, std::string>;

// Ignores an entry that has no equals sign.
void set_entry(Environment& environment, const std::string& entry);

// Without blanks around it. Empty if it is not set.
std::string_view value_in(const Environment& environment, const std::string& name);
bool has_prefix_among(std::string_view name, std::span<const char* const> prefixes);

Environment own_environment();
std::vector<std::string> entries_of(const Environment& environment);
// Null-terminated, as exec takes them.
std::vector<char*> pointers_to(const std::vector<std::string>& strings);

}  // namespace troupe::launcher
