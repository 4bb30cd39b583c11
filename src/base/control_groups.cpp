#include "base/control_groups.h"

#include <fstream>

namespace troupe {

std::vector<std::filesystem::path> control_groups(const std::string& controller,
                                                  const std::filesystem::path& root) {
  std::vector<std::filesystem::path> groups;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string number;
  std::string names;
  std::string path;
  const std::string wanted = "," + controller + ",";
  while (std::getline(memberships, number, ':') && std::getline(memberships, names, ':') &&
         std::getline(memberships, path)) {
    if (!names.empty() && ("," + names + ",").find(wanted) == std::string::npos) continue;
    const auto mount = root / "sys/fs/cgroup" / (names.empty() ? "" : controller);
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      groups.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return groups;
}

}  // namespace troupe
