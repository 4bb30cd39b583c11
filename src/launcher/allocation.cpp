#include "launcher/allocation.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "launcher/option_values.h"

namespace troupe::launcher {
namespace {

using Hosts = std::vector<Host>;

// Kubernetes' MPI operator gives the slots of a line that has none in a second variable. Its other
// values, such as "cores", are not counts.
Hosts read_file_with_slots(const std::string& path, const Environment& environment,
                           const char* slots_name) {
  const int slots = to_whole_number(value_in(environment, slots_name)).value_or(0);
  return read_host_lines(path, std::max(slots, 1));
}

Hosts read_plain_file(const std::string& path, const Environment& /*environment*/) {
  return read_host_lines(path);
}

Hosts read_intel_file(const std::string& path, const Environment& environment) {
  return read_file_with_slots(path, environment, "I_MPI_PERHOST");
}

Hosts read_open_mpi_file(const std::string& path, const Environment& environment) {
  if (path == "none") return {};
  return read_file_with_slots(path, environment, "OMPI_MCA_orte_set_default_slots");
}

Hosts read_slurm_list(const std::string& names, const Environment& environment) {
  // In a step that has only some of the nodes, the first of these speaks of the step.
  for (const char* counts : {"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}) {
    Hosts hosts = read_slurm_nodes(names, value_in(environment, counts));
    if (!hosts.empty()) return hosts;
  }
  return {};
}

// A line has a host, its slots, a queue and a range of processors.
Hosts read_grid_engine_file(const std::string& path, const Environment& /*environment*/) {
  return read_lines(path, [](std::string_view line) {
    const std::vector<std::string> words = split(line, white_space);
    return Host{read_host(words.front()).name,
                read_count(words.size() > 1 ? words[1] : "", "slots")};
  });
}

// As in "a 4 b 2".
Hosts read_lsf_counts(const std::string& list, const Environment& /*environment*/) {
  const std::vector<std::string> words = split(list, white_space);
  Hosts hosts;
  for (std::size_t index = 0; index < words.size(); index += 2) {
    hosts.push_back({read_host(words[index]).name,
                     read_count(index + 1 < words.size() ? words[index + 1] : "", "slots")});
  }
  return hosts;
}

// As in "a a b".
Hosts read_lsf_names(const std::string& list, const Environment& /*environment*/) {
  Hosts hosts;
  for (const std::string& word : split(list, white_space)) hosts.push_back(read_host(word));
  return hosts;
}

struct HostSource {
  const char* variable;
  Hosts (*read)(const std::string& value, const Environment& environment);
  bool is_batch_job_without_srun = false;
};

// In order of precedence. Each MPI's host file ranks as it does in that MPI: Hydra treats its own
// as a command-line option, and Open MPI uses its own only if there is no allocation.
constexpr std::array host_sources{HostSource{"I_MPI_HYDRA_HOST_FILE", read_intel_file},
                                  HostSource{"HYDRA_HOST_FILE", read_plain_file},
                                  HostSource{"SLURM_JOB_NODELIST", read_slurm_list},
                                  HostSource{"PBS_NODEFILE", read_plain_file, true},
                                  HostSource{"PE_HOSTFILE", read_grid_engine_file, true},
                                  HostSource{"LSB_MCPU_HOSTS", read_lsf_counts, true},
                                  HostSource{"LSB_DJOB_HOSTFILE", read_plain_file, true},
                                  HostSource{"LSB_HOSTS", read_lsf_names, true},
                                  HostSource{"PRTE_MCA_prte_default_hostfile", read_open_mpi_file},
                                  HostSource{"OMPI_MCA_orte_default_hostfile", read_open_mpi_file}};

}  // namespace

std::vector<Host> read_allocation(const Environment& environment) {
  for (const HostSource& source : host_sources) {
    const std::string value(value_in(environment, source.variable));
    try {
      Hosts hosts = value.empty() ? Hosts() : source.read(value, environment);
      if (!hosts.empty()) return hosts;
      // Open MPI installs a default file with only comments in it. Slurm's counts may be missing.
      if (!value.empty() && source.read != read_open_mpi_file && source.read != read_slurm_list)
        fail(ErrorClass::argument, "\"{}\" names no host", value);
    } catch (const Error& error) {
      fail(ErrorClass::argument,
           "cannot take the hosts from {}: {}; correct or unset it, or give -H", source.variable,
           error.what());
    }
  }
  return {};
}

bool is_in_batch_job_without_srun(const Environment& environment) {
  return std::ranges::any_of(host_sources, [&](const HostSource& source) {
    return source.is_batch_job_without_srun && !value_in(environment, source.variable).empty();
  });
}

}  // namespace troupe::launcher
