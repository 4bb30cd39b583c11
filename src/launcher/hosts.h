// The ways of naming hosts. Each reader throws on a mistake.
#pragma once

#include <functional>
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

// As in "a" or "a:4".
Host read_host(std::string_view text, int default_slots = 1);
// As in "a,b:4".
std::vector<Host> read_host_list(std::string_view list);

// A host for each line of a file that is not blank or a comment.
std::vector<Host> read_lines(const std::string& path,
                             const std::function<Host(std::string_view line)>& read_line);
// A line is "a", "a:4" or "a slots=4".
std::vector<Host> read_host_lines(const std::string& path, int default_slots = 1);
// The same, but there must be at least one.
std::vector<Host> read_host_file(const std::string& path);

// Slurm's "a[08-10,12],b".
std::vector<Host> expand_slurm_names(std::string_view names);
// The same, with counts such as "2(x3),1". Without a count for each node, there are no hosts.
std::vector<Host> read_slurm_nodes(std::string_view names, std::string_view counts);

// It may ask DNS, about a name that differs from this host's only in its domain.
bool is_this_host(const std::string& name);

}  // namespace troupe::launcher
