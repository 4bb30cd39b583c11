// The ways of naming hosts. Each reader throws on a mistake.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace troupe::launcher {

// One mention of a host. A host may be mentioned again, for more slots.
struct Host {
  std::string name;
  int slots = 1;

  bool operator==(const Host&) const = default;
};

// As in "a,b:4".
std::vector<Host> read_host_list(std::string_view list);

// A line is "a", "a:4" or "a slots=4".
std::vector<Host> read_host_file(const std::string& path);

// The nodes of the Slurm allocation that this process is in, if any, with the tasks of each.
std::vector<Host> read_slurm_allocation();
// Slurm's "a[08-10,12],b" and "2(x3),1". Without a count for each node, there are no hosts.
std::vector<Host> read_slurm_nodes(std::string_view names, std::string_view counts);

bool is_this_host(const std::string& name);

}  // namespace troupe::launcher
