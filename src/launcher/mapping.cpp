#include "launcher/mapping.h"

#include <algorithm>

#include "base/error.h"

namespace troupe::launcher {
namespace {

int ranks_for(const Mapping& mapping, const Capacity& capacity) {
  if (mapping.per == Mapping::Per::host) return mapping.ranks_each;
  if (mapping.per == Mapping::Per::package) return mapping.ranks_each * capacity.packages;
  return mapping.ranks_each * std::max(capacity.cores / mapping.cores_per_rank, 1);
}

// Each host once, with all of its slots.
std::vector<Host> merged(const std::vector<Host>& mentions) {
  std::vector<Host> hosts;
  std::map<std::string, std::size_t> positions;
  for (const Host& mention : mentions) {
    const auto [position, is_new] = positions.try_emplace(mention.name, hosts.size());
    if (is_new) hosts.push_back({mention.name, 0});
    hosts[position->second].slots += mention.slots;
  }
  return hosts;
}

// The host of each slot, in the order that they are filled; but only one more than a job can use.
std::vector<std::string> list_slots(std::vector<Host> hosts, const Mapping& mapping,
                                    const std::map<std::string, Capacity>& capacities) {
  for (Host& host : hosts) {
    if (is_this_host(host.name)) host.name = "localhost";
  }
  if (mapping.ranks_each > 0 || mapping.alternates_hosts) hosts = merged(hosts);
  for (Host& host : hosts) {
    const auto known = capacities.find(host.name);
    if (mapping.ranks_each > 0)
      host.slots = ranks_for(mapping, known == capacities.end() ? Capacity() : known->second);
  }
  std::vector<std::string> slots;
  while (!hosts.empty()) {
    for (Host& host : hosts) {
      do {
        slots.push_back(host.name);
        if (slots.size() > Job::most_ranks) return slots;
      } while (--host.slots > 0 && !mapping.alternates_hosts);
    }
    std::erase_if(hosts, [](const Host& host) { return host.slots == 0; });
  }
  return slots;
}

}  // namespace

Assignment assign_ranks(const Mapping& mapping, const std::map<std::string, Capacity>& capacities) {
  Assignment assignment;
  std::map<std::string, int> node_numbers;
  std::vector<std::string> slots;
  std::size_t next = 0;
  for (int program = 0; const Demand& demand : mapping.demands) {
    if (!demand.hosts.empty()) {
      slots = list_slots(demand.hosts, mapping, capacities);
      next = 0;
    }
    const bool shares_hosts = demand.hosts.empty() ||
                              (&demand != &mapping.demands.back() && (&demand + 1)->hosts.empty());
    const auto count = demand.rank_count > 0 ? static_cast<std::size_t>(demand.rank_count)
                       : shares_hosts        ? 1
                                             : slots.size();
    if (assignment.seats.size() + count > Job::most_ranks) {
      fail(ErrorClass::argument,
           "mpirun starts at most {} ranks; ask for fewer with -n, or use srun", Job::most_ranks);
    }
    for (const std::size_t end = next + count; next < end; ++next) {
      const std::string& host = slots[next % slots.size()];
      const auto [number, is_new] = node_numbers.try_emplace(host, std::ssize(assignment.nodes));
      if (is_new) assignment.nodes.push_back(host);
      assignment.seats.push_back({number->second, program});
    }
    ++program;
  }
  return assignment;
}

}  // namespace troupe::launcher
