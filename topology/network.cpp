#include "topology/network.h"

#include <fmt/ranges.h>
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

std::string first_line_of(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// Such an address means nothing on another host, or nothing without the name of an interface there.
bool is_local_only(std::string_view address) {
  return address.starts_with("127.") || address == "::1" || address.starts_with("fe80:");
}

// Whether the interface is a physical one, or is built on one as a bond, a VLAN or a bridge may be.
bool reaches_hardware(const std::filesystem::path& interface) {
  return std::ranges::any_of(names_in(interface), [&](const std::string& name) {
    return name == "device" || (name.starts_with("lower_") && reaches_hardware(interface / name));
  });
}

}  // namespace

std::vector<VerbsPort> active_verbs_ports(const std::filesystem::path& root) {
  constexpr std::size_t prefix_length = std::string_view("fe80:0000:0000:0000").size();
  std::vector<VerbsPort> ports;
  const std::filesystem::path cards = root / "sys/class/infiniband";
  for (const std::string& card : names_in(cards)) {
    for (const std::string& number : names_in(cards / card / "ports")) {
      const std::filesystem::path folder = cards / card / "ports" / number;
      if (!first_line_of(folder / "state").ends_with(": ACTIVE")) continue;
      VerbsPort port{card, number, first_line_of(folder / "link_layer") == "InfiniBand"};
      std::ifstream(folder / "rate") >> port.gigabits_per_second;  // As in "100 Gb/sec (4X EDR)".
      if (port.is_infiniband)
        port.subnet = first_line_of(folder / "gids/0").substr(0, prefix_length);
      ports.push_back(std::move(port));
    }
  }
  return ports;
}

std::vector<Interface> running_interfaces() {
  ifaddrs* first = nullptr;
  check_system_call(getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      std::array<char, NI_MAXHOST> address{};
      // An address may have a label, as in "eth0:1".
      const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));
      if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == family &&
          (entry->ifa_flags & IFF_RUNNING) != 0 &&
          getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), address.data(), address.size(),
                      nullptr, 0, NI_NUMERICHOST) == 0 &&
          !is_local_only(address.data())) {
        interfaces.push_back({name, address.data()});
      }
    }
  }
  return interfaces;
}

std::string describe(const std::vector<Interface>& interfaces) {
  std::vector<std::string> addresses;
  addresses.reserve(interfaces.size());
  for (const Interface& each : interfaces) addresses.push_back(each.name + " " + each.address);
  return fmt::format("{}", fmt::join(addresses, ", "));
}

bool may_lead_to_other_hosts(const std::string& interface, const std::filesystem::path& root) {
  const std::filesystem::path folder = root / "sys/class/net" / interface;
  std::error_code missing;
  return !std::filesystem::exists(folder / "bridge", missing) || reaches_hardware(folder);
}

}  // namespace troupe
