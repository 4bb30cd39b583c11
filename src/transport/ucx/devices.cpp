#include "transport/ucx/devices.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

namespace troupe::ucx {
namespace {

// Each takes a descriptor, and room in the card.
constexpr std::size_t most_addresses = 32;

// Keeps the items that have the highest score.
template <typename Item, typename Score>
void keep_best(std::vector<Item>& items, Score score) {
  if (items.empty()) return;
  const auto best = score(std::ranges::max(items, {}, score));
  std::erase_if(items, [&](const Item& item) { return score(item) < best; });
}

bool is_promising(const Interface& interface) {
  return interface.name != loopback().name && may_lead_to_other_hosts(interface.name);
}

}  // namespace

Devices Devices::find(const std::vector<std::string>& nearest_cards, bool peers_are_on_this_host) {
  Devices devices{.verbs_ports = best_verbs_ports(active_verbs_ports(), nearest_cards)};
  if (!peers_are_on_this_host) {
    std::vector<Interface> others;
    std::ranges::partition_copy(running_interfaces(), std::back_inserter(devices.interfaces),
                                std::back_inserter(others), is_promising);
    std::ranges::copy(others, std::back_inserter(devices.interfaces));
  }
  if (devices.interfaces.size() > most_addresses) devices.interfaces.resize(most_addresses);
  if (devices.interfaces.empty()) devices.interfaces = {loopback()};
  return devices;
}

std::string Devices::names() const {
  // UCX finds interfaces in /sys, which in a container may show those of another network namespace.
  // Any interface will do for it then, since TcpLayer chooses the address.
  std::vector<Interface> offered = interfaces;
  std::erase_if(offered, [](const Interface& interface) {
    std::error_code missing;
    return !std::filesystem::exists("/sys/class/net/" + interface.name, missing);
  });
  if (offered.empty()) offered = {loopback()};
  keep_best(offered, is_promising);
  std::set<std::string> names(verbs_ports.begin(), verbs_ports.end());
  for (const Interface& interface : offered) names.insert(interface.name);
  return fmt::format("{}", fmt::join(names, ","));
}

std::vector<std::string> best_verbs_ports(std::vector<VerbsPort> ports,
                                          const std::vector<std::string>& nearest_cards) {
  keep_best(ports, [](const VerbsPort& port) { return port.is_infiniband; });
  std::map<std::string, std::vector<VerbsPort>> fabrics;
  for (const VerbsPort& port : ports) fabrics[port.subnet].push_back(port);
  std::vector<std::string> names;
  for (auto& [subnet, fabric] : fabrics) {
    keep_best(fabric, [&](const VerbsPort& port) {
      return std::pair(port.gigabits_per_second, std::ranges::count(nearest_cards, port.card) > 0);
    });
    for (const VerbsPort& port : fabric) names.push_back(port.card + ":" + port.number);
  }
  return names;
}

}  // namespace troupe::ucx
