#include "launcher/rank_environment.h"

#include <array>

#include "launcher/allocation.h"
#include "launcher/slurm_step.h"

namespace troupe::launcher {
namespace {

// These describe a host or a login, so the head's values would mislead.
constexpr std::array host_variables{"HOSTNAME", "HOST", "SSH_CLIENT", "SSH_CONNECTION"};

// PBS, Grid Engine and LSF choose these for each host.
constexpr std::array batch_host_variables{"CUDA_VISIBLE_DEVICES", "TMPDIR", "TMP"};

// These tune a job, and its ranks should agree on them.
constexpr std::array job_prefixes{"TROUPE_", "UCX_", "NCCL_", "OMP_"};

// A launcher that started mpirun itself has left these, which describe that other job.
constexpr std::array outer_job_prefixes{"PMI_FD",
                                        "PMI_PORT",
                                        "PMI_ID",
                                        "PMI_JOBID",
                                        "PMI_HOSTNAME",
                                        "PMI_SPAWNED",
                                        "PMIX_ID",
                                        "PMIX_SERVER_URI",
                                        "PMIX_DSTORE_",
                                        "OMPI_APP_CTX_",
                                        "OMPI_NUM_APP_CTX",
                                        "OMPI_FIRST_RANKS",
                                        "OMPI_WORLD_",
                                        "OMPI_MCA_ess_base_",
                                        "OMPI_MCA_orte_ess_",
                                        "OMPI_MCA_num_procs",
                                        "MV2_COMM_WORLD_",
                                        parent_variable};

}  // namespace

Environment environment_for_ranks(const Job& job, const Program& program, const Environment& own) {
  Environment environment = job.environment;
  const auto take_own = [&](const std::string& name) {
    environment.erase(name);
    if (own.contains(name)) environment[name] = own.at(name);
  };
  for (const char* name : host_variables) take_own(name);
  if (is_in_batch_job_without_srun(job.environment)) {
    for (const char* name : batch_host_variables) take_own(name);
  }
  std::erase_if(environment, [&](const auto& entry) {
    return is_set_for_each_slurm_node(entry.first, job.environment);
  });
  // An agent that srun started has the head's environment, but for what Slurm or the site's prolog
  // has set for this node. Its other SLURM_ variables describe its own step, and not the job.
  // One that ssh started has a login's, into which Slurm may have put the job's id and GPUs.
  if (own.contains("SLURM_JOB_ID") && !job.is_on_ray) {
    const bool is_from_srun = own.contains("SLURMD_NODENAME");
    for (const auto& [name, value] : own) {
      const bool is_of_step = name.starts_with("SLURM_") || name.starts_with("SRUN_");
      if ((is_from_srun && !is_of_step) || is_set_for_each_slurm_node(name, job.environment))
        environment[name] = value;
    }
  }
  if (job.is_on_ray) take_own("CUDA_VISIBLE_DEVICES");
  // A Ray node need not resemble the driver's machine, and has been given the job's runtime_env.
  if (job.is_on_ray) {
    for (const auto& entry : own) {
      if (!has_prefix_among(entry.first, job_prefixes)) environment.erase(entry.first);
      environment.insert(entry);
    }
  }
  std::erase_if(environment, [](const auto& entry) {
    return has_prefix_among(entry.first, outer_job_prefixes);
  });
  // Python would hold its output back, and lose it if the job ended before it had initialised MPI.
  environment.try_emplace("PYTHONUNBUFFERED", "1");
  for (const auto& [name, value] : program.settings) environment[name] = value;
  return environment;
}

void set_rank_variables(Environment& environment, const RankPosition& position) {
  const auto set = [&](std::size_t value, std::initializer_list<const char*> names) {
    for (const char* name : names) environment[name] = std::to_string(value);
  };
  set(position.rank, {"OMPI_COMM_WORLD_RANK", "PMI_RANK"});
  set(position.size, {"OMPI_COMM_WORLD_SIZE", "OMPI_UNIVERSE_SIZE", "PMI_SIZE"});
  set(position.local_rank,
      {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK", "MPI_LOCALRANKID"});
  set(position.local_size, {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"});
}

}  // namespace troupe::launcher
