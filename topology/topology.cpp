#include "topology/topology.h"

#include <hwloc.h>

#include <array>
#include <map>

#include "base/environment_defaults.h"
#include "base/error.h"
#include "topology/network.h"

namespace troupe {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap bitmap_of(const CpuSet& cpus) {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const int cpu : cpus) hwloc_bitmap_set(bitmap.get(), static_cast<unsigned>(cpu));
  return bitmap;
}

hwloc_topology* new_topology() {
  // The plugins look for devices, which is slow, and one of them connects to X displays and can
  // hang. hwloc has no call that keeps them from loading.
  const EnvironmentDefaults no_plugins(hwloc_topology_init, {{"HWLOC_PLUGINS_PATH", "/dev/null"}});
  hwloc_topology* topology = nullptr;
  check_system_call(hwloc_topology_init(&topology), "start hwloc");
  return topology;
}

CpuSet cpus_of(const hwloc_obj& part) {
  CpuSet cpus;
  for (int cpu = hwloc_bitmap_first(part.cpuset); cpu >= 0;
       cpu = hwloc_bitmap_next(part.cpuset, cpu)) {
    cpus.insert(cpu);
  }
  return cpus;
}

// The number of CPUs in the smallest part of the machine that holds the device and some of `cpus`.
int distance_to(hwloc_topology* topology, hwloc_obj* device, const Bitmap& cpus) {
  const hwloc_obj* part = hwloc_get_non_io_ancestor_obj(topology, device);
  while (part->parent != nullptr && hwloc_bitmap_intersects(part->cpuset, cpus.get()) == 0)
    part = part->parent;
  return hwloc_bitmap_weight(part->cpuset);
}

void keep_devices(hwloc_topology* topology) {
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
}

}  // namespace

Topology::Topology() : topology_(new_topology(), hwloc_topology_destroy) {}

Topology Topology::load(const char* source) && {
  check_system_call(hwloc_topology_load(get()), fmt::format("load the topology from {}", source));
  return std::move(*this);
}

// I/O devices are slow to find, and are needed only to choose among several verbs ports.
Topology Topology::discover() { return discover(active_verbs_ports().size() > 1); }

Topology Topology::discover_with_devices() { return discover(true); }

Topology Topology::discover(bool with_devices) {
  Topology topology;
  hwloc_topology_set_flags(topology.get(), HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (with_devices) keep_devices(topology.get());
  return std::move(topology).load("this machine");
}

Topology Topology::from_xml(const std::string& xml) {
  Topology topology;
  check_system_call(
      hwloc_topology_set_xmlbuffer(topology.get(), xml.c_str(), static_cast<int>(xml.size() + 1)),
      "read the launcher's topology");
  keep_devices(topology.get());
  return std::move(topology).load("the launcher");
}

Topology Topology::synthetic(const std::string& description) {
  Topology topology;
  check_system_call(hwloc_topology_set_synthetic(topology.get(), description.c_str()),
                    "read the topology description " + description);
  return std::move(topology).load("a description");
}

std::string Topology::to_xml() const {
  char* text = nullptr;
  int length = 0;
  check_system_call(hwloc_topology_export_xmlbuffer(get(), &text, &length, 0),
                    "write the topology as XML");
  std::string xml = text;
  hwloc_free_xmlbuffer(get(), text);
  return xml;
}

std::vector<std::string> Topology::describe() const {
  std::vector<std::string> lines;
  for (const hwloc_obj_type_t type :
       {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE,
        HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE, HWLOC_OBJ_PU}) {
    const hwloc_obj* first = hwloc_get_obj_by_type(get(), type, 0);
    if (first == nullptr) continue;
    std::string line = fmt::format("{} x {}", hwloc_get_nbobjs_by_type(get(), type),
                                   type == HWLOC_OBJ_PU ? "CPU" : hwloc_obj_type_string(type));
    if (hwloc_obj_type_is_cache(type) != 0) {
      line += fmt::format(" ({} KiB)", first->attr->cache.size / 1024);
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

CacheSizes Topology::cache_sizes() const {
  const auto size_of_first = [&](hwloc_obj_type_t type) -> std::uint64_t {
    const hwloc_obj* cache = hwloc_get_obj_by_type(get(), type, 0);
    return cache == nullptr ? 0 : cache->attr->cache.size;
  };
  return {size_of_first(HWLOC_OBJ_L2CACHE), size_of_first(HWLOC_OBJ_L3CACHE)};
}

std::vector<CpuSet> Topology::parts(Unit unit, const CpuSet& allowed) const {
  constexpr std::array types{HWLOC_OBJ_PU, HWLOC_OBJ_CORE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_NUMANODE,
                             HWLOC_OBJ_PACKAGE};
  const hwloc_obj_type_t type = types.at(static_cast<std::size_t>(unit));
  const int depth = unit <= Unit::core ? hwloc_get_type_or_below_depth(get(), type)
                                       : hwloc_get_type_depth(get(), type);
  std::vector<CpuSet> parts;
  for (const hwloc_obj* part = hwloc_get_obj_by_depth(get(), depth, 0); part != nullptr;
       part = part->next_cousin) {
    CpuSet cpus = common_to(cpus_of(*part), allowed);
    if (!cpus.empty()) parts.push_back(std::move(cpus));
  }
  return parts.empty() ? std::vector{allowed} : parts;
}

std::vector<std::string> Topology::nearest_network_cards(const CpuSet& cpus) const {
  const Bitmap bitmap = bitmap_of(cpus);
  std::map<int, std::vector<std::string>> by_distance;
  for (hwloc_obj* device = nullptr; (device = hwloc_get_next_osdev(get(), device)) != nullptr;) {
    if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS)
      by_distance[distance_to(get(), device, bitmap)].emplace_back(device->name);
  }
  return by_distance.empty() ? std::vector<std::string>() : by_distance.begin()->second;
}

CpuSet Topology::cpus_near(const std::string& bus_address) const {
  hwloc_obj* device = hwloc_get_pcidev_by_busidstring(get(), bus_address.c_str());
  return cpus_of(device != nullptr ? *hwloc_get_non_io_ancestor_obj(get(), device)
                                   : *hwloc_get_root_obj(get()));
}

std::vector<Topology::Part> Topology::parts_holding(const CpuSet& cpus) const {
  const Bitmap bitmap = bitmap_of(cpus);
  constexpr std::array<hwloc_obj_type_t, kind_count> kinds{
      HWLOC_OBJ_MACHINE, HWLOC_OBJ_PACKAGE, HWLOC_OBJ_NUMANODE, HWLOC_OBJ_L3CACHE,
      HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE, HWLOC_OBJ_CORE,     HWLOC_OBJ_PU};
  std::vector<Part> parts;
  for (const hwloc_obj_type_t type : kinds) {
    Part& part = parts.emplace_back(Part{hwloc_obj_type_string(type)});
    for (const hwloc_obj* object = hwloc_get_obj_by_type(get(), type, 0);
         object != nullptr && !part.index; object = object->next_cousin) {
      if (hwloc_bitmap_isincluded(bitmap.get(), object->cpuset) != 0)
        part.index = object->logical_index;
    }
  }
  return parts;
}

Place Topology::place_of(const CpuSet& cpus) const {
  Place place;
  for (const hwloc_obj* part = hwloc_get_obj_covering_cpuset(get(), bitmap_of(cpus).get());
       part != nullptr; part = part->parent) {
    const auto index = static_cast<std::int32_t>(part->logical_index);
    if (part->type == HWLOC_OBJ_L3CACHE) place.cache = index;
    if (part->type == HWLOC_OBJ_PACKAGE) place.package = index;
    if (part->memory_first_child != nullptr && place.numa_node == Place::everywhere)
      place.numa_node = hwloc_bitmap_first(part->memory_first_child->nodeset);
  }
  return place;
}

}  // namespace troupe
