#include "launcher/rank_resources.h"

#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"
#include "device/driver.h"
#include "topology/gpus.h"

namespace troupe::launcher {
namespace {

// Only the driver knows which GPUs a container or a scheduler lets through, and in what order.
std::vector<device::GpuFacts> gpus_visible_in(const Environment& environment) {
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    const auto value = environment.find(name);
    value == environment.end() ? unsetenv(name) : setenv(name, value->second.c_str(), 1);
  }
  try {
    return device::Driver::open(device::Driver::Loading::if_need_be)->list_gpus();
  } catch (const Error& error) {
    fail(ErrorClass::other, "--gpus-per-rank finds no GPU on {}: {}", host_name(), error.what());
  }
}

}  // namespace

Capacity capacity_of(const Topology& topology) {
  const CpuSet cpus = allowed_cpus();
  return {usable_core_count(topology.parts(Unit::core, cpus), cpu_quota()),
          static_cast<int>(topology.parts(Unit::package, cpus).size()),
          static_cast<int>(topology.parts(Unit::memory, cpus).size()),
          hash_together(host_key(), std::hash<std::string>()(host_name()))};
}

std::vector<RankResources> divide_host(const Topology& topology, const Job& job, int rank_count,
                                       const Environment& environment) {
  std::vector<RankResources> shares;
  if (job.gpus_per_rank == 0 || job.is_on_ray) {
    for (CpuSet& cpus : place_ranks(topology, allowed_cpus(), cpu_quota(), rank_count, job.binding))
      shares.push_back({std::move(cpus), job.is_on_ray ? job.reserved_gpus.at(shares.size()) : ""});
    return shares;
  }
  const std::vector<device::GpuFacts> gpus = gpus_visible_in(environment);
  if (rank_count * job.gpus_per_rank > std::ssize(gpus)) {
    fail(ErrorClass::other,
         "--gpus-per-rank {} needs {} GPUs for the {} ranks on {}, where {} are visible; start "
         "fewer ranks there, or leave the option out to let them share",
         job.gpus_per_rank, rank_count * job.gpus_per_rank, rank_count, host_name(), gpus.size());
  }
  // The user's own names for them may be numbers, UUIDs or MIG instances.
  const std::vector<std::string> names = split(environment_value("CUDA_VISIBLE_DEVICES"), ", ");
  for (GpuShare& each :
       place_ranks_by_gpus(Topology::discover_with_devices(), allowed_cpus(),
                           bus_addresses_of(gpus), job.gpus_per_rank, rank_count, job.binding)) {
    RankResources& share = shares.emplace_back(RankResources{std::move(each.cpus)});
    for (const int gpu : each.gpus) {
      if (!share.gpus.empty()) share.gpus += ',';
      share.gpus += names.empty() ? std::to_string(gpu) : names.at(static_cast<std::size_t>(gpu));
    }
  }
  return shares;
}

}  // namespace troupe::launcher
