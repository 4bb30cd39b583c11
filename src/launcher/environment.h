// Environment variables as a map, and as the NAME=value entries that the system uses.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace troupe::launcher {

using Environment = std::map<std::string, std::string>;

// Ignores an entry that has no equals sign.
void set_entry(Environment& environment, const std::string& entry);

Environment own_environment();
std::vector<std::string> entries_of(const Environment& environment);
// Null-terminated, as exec takes them.
std::vector<char*> pointers_to(const std::vector<std::string>& strings);

}  // namespace troupe::launcher
