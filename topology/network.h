// This host's network devices, as the kernel lists them. Tests pass another `root` for the file
// system.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace troupe {

// The InfiniBand and RoCE ports whose link is up, such as "mlx5_0:1".
std::vector<std::string> active_verbs_ports(const std::filesystem::path& root = "/");

struct Interface {
  std::string name;
  std::string address;
};

// The IP interfaces that are running, apart from loopback.
std::vector<Interface> running_interfaces();

// False for a bridge that joins only containers or virtual machines, such as docker0.
bool may_lead_to_other_hosts(const std::string& interface, const std::filesystem::path& root = "/");

}  // namespace troupe
