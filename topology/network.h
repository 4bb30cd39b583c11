// This host's network devices, as the kernel lists them. Tests pass another `root` for the file
// system.
#pragma once

#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

namespace troupe {

struct VerbsPort {
  std::string card;  // Such as "mlx5_0".
  std::string number;
  bool is_infiniband = false;  // Otherwise Ethernet, as with RoCE.
  double gigabits_per_second = 0;
  std::string subnet;  // InfiniBand's subnet prefix, which tells separate fabrics apart.
};

// The ports whose link is up.
std::vector<VerbsPort> active_verbs_ports(const std::filesystem::path& root = "/");

// An interface that has several addresses is listed once for each.
struct Interface {
  std::string name;
  std::string address;

  bool is_ipv6() const { return address.find(':') != std::string::npos; }
  auto fields() { return std::tie(name, address); }
};

inline Interface loopback() { return {"lo", "127.0.0.1"}; }

// The addresses of the running interfaces that another host might reach, IPv4's first.
std::vector<Interface> running_interfaces();

// Such as "eth0 10.0.0.1, eth1 10.1.0.1".
std::string describe(const std::vector<Interface>& interfaces);

// False for a bridge that joins only containers or virtual machines, such as docker0.
bool may_lead_to_other_hosts(const std::string& interface, const std::filesystem::path& root = "/");

}  // namespace troupe
