#include "launcher/mapping.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace troupe::launcher {
namespace {

using Capacities = std::map<std::string, Capacity>;

int ranks_for(const Density& density, const Capacity& capacity, int cores_per_rank) {
  if (!density.per) return density.ranks;
  if (density.per == Unit::package) return density.ranks * capacity.packages;
  if (density.per == Unit::memory) return density.ranks * capacity.memories;
  return density.ranks * std::max(capacity.cores / cores_per_rank, 1);
}

// Of all the names that lead to one host, always the same.
std::string one_name_for(const std::string& name, const Capacities& capacities) {
  const auto known = capacities.find(name);
  if (is_this_host(name)) return "localhost";
  if (known == capacities.end()) return name;
  const auto is_same = [&](const auto& other) {
    return other.second.identity == known->second.identity;
  };
  const auto own = capacities.find("localhost");
  return own != capacities.end() && is_same(*own)
             ? own->first
             : std::ranges::find_if(capacities, is_same)->first;
}

// Each host once, with all of its slots.
std::vector<Host> merged(const std::vector<Host>& mentions) {
  std::vector<Host> hosts;
  std::map<std::string, std::size_t> positions;
  for (const Host& mention : mentions) {
    const auto [position, is_new] = positions.try_emplace(mention.name, hosts.size());
    if (is_new) hosts.push_back({mention.name, 0});
    int& slots = hosts[position->second].slots;
    slots = std::min(slots + mention.slots, Job::most_ranks + 1);
  }
  return hosts;
}

// The host of each slot, in the order that they are filled; but only one more than a job can use.
std::vector<std::string> list_slots(std::vector<Host> hosts, const Density& density,
                                    const Mapping& mapping, const Capacities& capacities) {
  for (Host& host : hosts) host.name = one_name_for(host.name, capacities);
  if (density.ranks > 0 || mapping.alternates_hosts) hosts = merged(hosts);
  for (Host& host : hosts) {
    const auto known = capacities.find(host.name);
    if (density.ranks > 0)
      host.slots = ranks_for(density, known == capacities.end() ? Capacity() : known->second,
                             mapping.cores_per_rank);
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

int fit(Mapping& mapping, int room) {
  int total = 0;
  for (ProgramRequest& each : mapping.program_requests) {
    if (!each.choices.empty()) each.rank_count = each.choices.back();
    total += each.rank_count;
  }
  for (ProgramRequest& each : mapping.program_requests) {
    const auto best = std::ranges::find_if(
        each.choices, [&](int count) { return total + count - each.rank_count <= room; });
    if (best != each.choices.end()) total += *best - std::exchange(each.rank_count, *best);
  }
  return total;
}

std::vector<std::string> all_slots(const Mapping& mapping, const Capacities& capacities) {
  std::vector<std::string> slots;
  std::map<std::string, int> counts;
  Density density;
  for (const ProgramRequest& each : mapping.program_requests) {
    if (each.density.ranks > 0) density = each.density;
    const bool is_default = each.hosts == std::vector<Host>{{"localhost"}} && density.ranks == 0;
    // Programs may name the same slots.
    std::map<std::string, int> own_counts;
    for (std::string& host : list_slots(each.hosts, is_default ? Density{1, Unit::core} : density,
                                        mapping, capacities)) {
      if (++own_counts[host] <= counts[host]) continue;
      ++counts[host];
      slots.push_back(std::move(host));
    }
  }
  return slots;
}

Assignment assign_ranks(const Mapping& mapping, const std::map<std::string, Capacity>& capacities) {
  Assignment assignment;
  std::map<std::string, int> node_numbers;
  std::vector<std::string> slots;
  std::size_t next = 0;
  ProgramRequest latest;
  for (int program = 0; const ProgramRequest& program_request : mapping.program_requests) {
    if (!program_request.hosts.empty()) latest.hosts = program_request.hosts;
    if (program_request.density.ranks > 0) latest.density = program_request.density;
    if (!program_request.hosts.empty() || program_request.density.ranks > 0) {
      slots = list_slots(latest.hosts, latest.density, mapping, capacities);
      next = 0;
    }
    // Programs that share a list of slots cannot each have all of them.
    const bool has_own_hosts =
        !program_request.hosts.empty() && (&program_request == &mapping.program_requests.back() ||
                                           !(&program_request + 1)->hosts.empty());
    auto count = static_cast<std::size_t>(program_request.rank_count);
    if (count == 0) count = has_own_hosts || program_request.density.ranks > 0 ? slots.size() : 1;
    if (assignment.locations.size() + count > Job::most_ranks) {
      fail(ErrorClass::argument,
           "mpirun starts at most {} ranks; ask for fewer with -n, or use srun", Job::most_ranks);
    }
    for (const std::size_t end = next + count; next < end; ++next) {
      const std::string& host = slots[next % slots.size()];
      const auto [number, is_new] = node_numbers.try_emplace(host, std::ssize(assignment.nodes));
      if (is_new) assignment.nodes.push_back(host);
      assignment.locations.push_back({number->second, program});
    }
    ++program;
  }
  return assignment;
}

}  // namespace troupe::launcher
