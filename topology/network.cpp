#include "topology/network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/error.h"

namespace troupe {
namespace {

// In order, and none if there is no such folder.
std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

// Whether it is hardware, or stands on some, as a bond, a VLAN or a bridge may.
bool reaches_hardware(const std::filesystem::path& interface) {
  return std::ranges::any_of(names_in(interface), [&](const std::string& name) {
    return name == "device" || (name.starts_with("lower_") && reaches_hardware(interface / name));
  });
}

}  // namespace

std::vector<std::string> active_verbs_ports(const std::filesystem::path& root) {
  std::vector<std::string> ports;
  const std::filesystem::path devices = root / "sys/class/infiniband";
  for (const std::string& device : names_in(devices)) {
    for (const std::string& port : names_in(devices / device / "ports")) {
      std::string state;
      std::getline(std::ifstream(devices / device / "ports" / port / "state"), state);
      if (state.ends_with(": ACTIVE")) ports.push_back(fmt::format("{}:{}", device, port));
    }
  }
  return ports;
}

std::vector<Interface> running_interfaces() {
  ifaddrs* first = nullptr;
  check_system_call(getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {  // In UCX's order of preference.
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      std::array<char, NI_MAXHOST> address{};
      // An address may have a label, as in "eth0:1".
      const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));
      if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == family &&
          (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
          std::ranges::count(interfaces, name, &Interface::name) == 0 &&
          getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), address.data(), address.size(),
                      nullptr, 0, NI_NUMERICHOST) == 0 &&
          !std::string_view(address.data()).starts_with("fe80:")) {
        interfaces.push_back({name, address.data()});
      }
    }
  }
  return interfaces;
}

bool may_lead_to_other_hosts(const std::string& interface, const std::filesystem::path& root) {
  const std::filesystem::path folder = root / "sys/class/net" / interface;
  std::error_code missing;
  return !std::filesystem::exists(folder / "bridge", missing) || reaches_hardware(folder);
}

}  // namespace troupe
