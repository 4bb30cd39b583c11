// Finding this process's cgroups, to read its limits on memory and CPUs.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace troupe {

// The folders of this process's control groups and their ancestors, innermost first, in version 2
// and in version 1's tree for `controller`. In a container some may not exist, but the top does.
std::vector<std::filesystem::path> control_groups(const std::string& controller,
                                                  const std::filesystem::path& root);

}  // namespace troupe
