#pragma once

#include <memory>
#include <string>
#include <vector>

#include "topology/caches.h"
#include "topology/cpus.h"
#include "topology/place.h"

struct hwloc_topology;

namespace troupe {

// Parts of a node that a process can be bound to, smallest first.
enum class Unit : std::uint8_t { cpu, core, cache, memory, package };
constexpr Unit last_of(Unit /*any*/) { return Unit::package; }

// One node's packages, caches, cores and devices, from hwloc.
class Topology {
 public:
  // Costs milliseconds, so a launcher does it once for a node and hands the ranks XML.
  static Topology discover();
  // Takes ten times as long.
  static Topology discover_with_devices();
  static Topology from_xml(const std::string& xml);
  // From one of hwloc's synthetic descriptions, such as "package:2 l3:2 core:4 pu:2".
  static Topology synthetic(const std::string& description);

  std::string to_xml() const;
  // One line for each kind of part, such as "2 x L3Cache (32768 KiB)".
  std::vector<std::string> describe() const;
  // Where caches differ, as with two kinds of core, those of the first CPU.
  CacheSizes cache_sizes() const;

  // The CPUs of each such part that has some in `allowed`, neighbours next to each other. On a
  // machine with no such parts, all of them are one.
  std::vector<CpuSet> parts(Unit unit, const CpuSet& allowed) const;
  // The verbs cards, such as "mlx5_0", that are fewest steps from `cpus`.
  std::vector<std::string> nearest_network_cards(const CpuSet& cpus) const;
  // The CPUs that are nearest to the PCI device at an address such as "0000:1b:00.0"; all, if it is
  // not known.
  CpuSet cpus_near(const std::string& bus_address) const;
  // The package and last-level cache of a process on `cpus`. The node is left to the caller.
  Place place_of(const CpuSet& cpus) const;

  static constexpr std::size_t kind_count = 8;
  struct Part {
    const char* kind;          // As hwloc names it, such as "L3Cache".
    std::optional<int> index;  // Of the one that holds all of the CPUs, if one does.
  };
  // One for each kind of part, from the machine down to a CPU; the same kinds on every machine.
  std::vector<Part> parts_holding(const CpuSet& cpus) const;

  hwloc_topology* get() const { return topology_.get(); }

 private:
  Topology();
  static Topology discover(bool with_devices);
  Topology load(const char* source) &&;

  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

}  // namespace troupe
