#include "support/gpu_node.h"

#include <fmt/core.h>

namespace troupe::testing {
namespace {

std::string part(std::string_view type, int index, int cpus, int nodes, const std::string& inside) {
  return fmt::format(
      R"(<object type="{0}" os_index="{1}" cpuset="{2:#x}" complete_cpuset="{2:#x}" )"
      R"(nodeset="{3:#x}" complete_nodeset="{3:#x}">{4}</object>)",
      type, index, cpus, nodes, inside);
}

std::string device(int bus, std::string_view kind, const std::string& inside) {
  return fmt::format(
      R"(<object type="PCIDev" pci_busid="0000:{:02x}:00.0" pci_type="{} [0000:0000] 01">{}</object>)",
      bus, kind, inside);
}

std::string pci_switch(int number) {
  const int bus = 0x10 * (number + 1);
  const std::string gpus =
      device(bus + 1, "0302 [10de:2330]", "") + device(bus + 2, "0302 [10de:2330]", "");
  const std::string card =
      device(bus + 3, "0207 [15b3:1021]",
             fmt::format(R"(<object type="OSDev" name="mlx5_{}" osdev_type="3"/>)", number));
  return fmt::format(
      R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{:02x}-{:02x}]">{}{}</object>)",
      bus, bus + 3, gpus, card);
}

std::string package(int number) {
  const int cpus = 0xff << 8 * number;
  const int node = 1 << number;
  std::string inside = part("NUMANode", number, cpus, node, "");
  for (int cpu = 8 * number; cpu < 8 * number + 8; ++cpu)
    inside += part("Core", cpu, 1 << cpu, node, part("PU", cpu, 1 << cpu, node, ""));
  return part("Package", number, cpus, node,
              inside + pci_switch(2 * number) + pci_switch(2 * number + 1));
}

}  // namespace

Topology gpu_node() {
  return Topology::from_xml(R"(<?xml version="1.0" encoding="UTF-8"?>)"
                            "\n"
                            R"(<topology version="2.0">)" +
                            part("Machine", 0, 0xffff, 3, package(0) + package(1)) + "</topology>");
}

}  // namespace troupe::testing
