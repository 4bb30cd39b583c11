#include "launcher/rank_environment.h"

#include <algorithm>
#include <array>

namespace troupe::launcher {
namespace {

// These describe a host or a login, so the head's values would mislead.
constexpr std::array host_variables{
    "HOSTNAME",        "HOST",         "SSH_CLIENT",          "SSH_CONNECTION",
    "SLURMD_NODENAME", "SLURM_NODEID", "SLURM_TOPOLOGY_ADDR", "SLURM_JOB_GPUS"};

// These tune a job, and its ranks should agree on them.
constexpr std::array job_prefixes{"TROUPE_", "UCX_", "NCCL_", "OMP_"};

}  // namespace

Environment environment_for_ranks(const Job& job, const Program& program, const Environment& own) {
  Environment environment = job.environment;
  const auto take_own = [&](const char* name) {
    environment.erase(name);
    if (own.contains(name)) environment[name] = own.at(name);
  };
  for (const char* name : host_variables) take_own(name);
  // Ray and Slurm hand out each node's GPUs by themselves.
  if (job.is_on_ray || (own.contains("CUDA_VISIBLE_DEVICES") && own.contains("SLURM_JOB_ID")))
    take_own("CUDA_VISIBLE_DEVICES");
  // A Ray node need not resemble the driver's machine, and has been given the job's runtime_env.
  if (job.is_on_ray) {
    for (const auto& entry : own) {
      const auto has = [&](const char* prefix) { return entry.first.starts_with(prefix); };
      if (std::ranges::none_of(job_prefixes, has)) environment.erase(entry.first);
      environment.insert(entry);
    }
  }
  for (const char* name : {"PMI_FD", "PMI_RANK", "PMI_SIZE"}) environment.erase(name);
  for (const auto& [name, value] : program.settings) environment[name] = value;
  return environment;
}

}  // namespace troupe::launcher
