#include "launcher/slots.h"

#include <algorithm>

namespace troupe::launcher {

Slots::Slots(const std::vector<std::string>& slots, bool alternates_hosts)
    : alternates_hosts_(alternates_hosts) {
  std::map<std::string, std::size_t> positions;
  for (const std::string& host : slots) {
    const auto [position, is_new] = positions.try_emplace(host, hosts_.size());
    if (is_new) hosts_.push_back({host, 0});
    ++hosts_[position->second].slots;
  }
}

Universe Slots::universe() const { return {count_free({}), hosts_.size() > 1}; }

void Slots::remove(const std::string& host) {
  std::erase_if(hosts_, [&](const Host& each) { return each.name == host; });
}

int Slots::count_free(const Load& load) const {
  int count = 0;
  for (const Host& host : hosts_)
    count += std::max(host.slots - (load.contains(host.name) ? load.at(host.name) : 0), 0);
  return count;
}

std::vector<Host> Slots::take(int count, Load& load) const {
  if (hosts_.empty()) fail(ErrorClass::spawn, "every host of the job has been lost");
  const auto crowding = [&](const Host& host) {
    const double share = static_cast<double>(load[host.name]) / host.slots;
    return share < 1 && !alternates_hosts_ ? 0 : share;
  };
  std::vector<Host> taken;
  for (; count > 0; --count) {
    taken.push_back({std::ranges::min_element(hosts_, {}, crowding)->name});
    ++load[taken.back().name];
  }
  return taken;
}

}  // namespace troupe::launcher
