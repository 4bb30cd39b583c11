#include "launcher/slurm_step.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "launcher/processes.h"
#include "launcher/program.h"

namespace troupe::launcher {
namespace {

// srun takes most SLURM_ variables for options, and sbatch sets them for the job's own tasks: a GPU
// for each, say, or labels on their output. Every release adds more, so only these are let through.
// They say which cluster and job this is, and how its processes are set up.
constexpr std::array kept_for_srun{"SLURM_CONF",     "SLURM_CLUSTER_NAME", "SLURM_WORKING_CLUSTER",
                                   "SLURM_JWT",      "SLURM_SACK_",        "SLURM_JOB_",
                                   "SLURM_JOBID",    "SLURM_NODELIST",     "SLURM_NODE_ALIASES",
                                   "SLURM_HET_SIZE", "SLURM_ARRAY_",       "SLURM_SUBMIT_",
                                   "SLURM_SPANK_",   "SLURM_CONTAINER",    "SLURM_NETWORK",
                                   "SLURM_RLIMIT_",  "SLURM_UMASK",        "SLURM_PRIO_PROCESS"};

constexpr std::array node_prefixes{
    "SLURMD_NODENAME",      "SLURM_NODEID",       "SLURM_TOPOLOGY_ADDR",
    "SLURM_TASK_PID",       "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE",
    "SLURM_SHARDS_ON_NODE", "SLURM_JOB_GPUS",     "SLURM_STEP_GPUS"};

// These are the user's own, unless the job has been given GPUs.
constexpr std::array gpu_prefixes{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                  "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"};

constexpr std::chrono::seconds time_for_scontrol{25};

// From "gpu:a100:2(IDX:0,3),disk(CNT:5)" to "gpu:a100:2,disk:5".
std::string as_gres_option(std::string_view listed) {
  std::vector<std::string> items;
  for (const std::string& piece : split(listed, ")")) {
    const std::size_t open = piece.find('(');
    std::string item = piece.substr(0, open).substr(piece.starts_with(',') ? 1 : 0);
    if (piece.find("(CNT:") != std::string::npos) item += piece.substr(piece.find(':', open));
    if (!item.empty() && !item.ends_with(":0")) items.push_back(item);
  }
  return items.empty() ? "none" : fmt::to_string(fmt::join(items, ","));
}

}  // namespace

ResourcesByNode ask_for_resources() {
  const std::string job(environment_value("SLURM_JOB_ID"));
  Pipe output;
  SpawnOptions scontrol{.command = {"scontrol", "--details", "show", "job", job},
                        .environment = own_environment(),
                        .standard_streams = {STDIN_FILENO, output.writer.get(), STDERR_FILENO}};
  pid_t process = 0;
  try {
    scontrol.path = find_program("scontrol", scontrol.environment);
    process = spawn(scontrol);
  } catch (const CannotRun&) {
    return {};
  }
  output.writer = {};
  const Clock::time_point deadline = Clock::now() + time_for_scontrol;
  std::string details;
  for (std::array<char, 4096> chunk{}; Clock::now() < deadline;) {
    std::array<pollfd, 1> readable{{{output.reader.get(), POLLIN}}};
    poll_until(readable, deadline);
    if (readable[0].revents == 0) continue;
    const ssize_t count = read(output.reader.get(), chunk.data(), chunk.size());
    if (count <= 0) break;
    details.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return wait_for_exit(process, deadline) == 0 ? read_resources(details, job) : ResourcesByNode();
}

ResourcesByNode read_resources(std::string_view details, std::string_view job) {
  ResourcesByNode resources;
  bool is_our_job = false;  // The other jobs of an array may be listed too.
  for (const std::string& line : split(details, "\n")) {
    const std::vector<std::string> words = split(line, white_space);
    if (words.empty()) continue;
    if (line.starts_with("JobId=")) is_our_job = words.front() == fmt::format("JobId={}", job);
    if (!is_our_job || !words.front().starts_with("Nodes=") || !words.back().starts_with("GRES="))
      continue;
    const auto value_of = [](const std::string& word) { return word.substr(word.find('=') + 1); };
    for (const Host& node : expand_slurm_names(value_of(words.front())))
      resources[node.name] = as_gres_option(value_of(words.back()));
  }
  return resources;
}

std::vector<std::string> srun_command(const Host& node, const ResourcesByNode& resources) {
  std::vector<std::string> command{"srun",
                                   "--nodelist=" + node.name,
                                   "--nodes=1",
                                   "--ntasks=1",
                                   "--ntasks-per-node=1",
                                   "--whole",
                                   "--overlap",
                                   "--cpus-per-task=" + std::to_string(node.slots),
                                   "--mpi=none",
                                   "--export=ALL",
                                   "--chdir=/",
                                   "--input=all",
                                   "--quiet"};
  // A step that names none inherits the job's request, which may be for one task or for all nodes.
  if (resources.contains(node.name)) command.push_back("--gres=" + resources.at(node.name));
  return command;
}

Environment environment_for_srun(Environment environment) {
  const Environment head = environment;
  std::erase_if(environment, [&](const auto& entry) {
    const std::string& name = entry.first;
    const bool is_option = name.starts_with("SLURM_") || name.starts_with("SRUN_");
    return (is_option && !has_prefix_among(name, kept_for_srun)) ||
           is_set_for_each_slurm_node(name, head);
  });
  return environment;
}

bool is_set_for_each_slurm_node(std::string_view name, const Environment& head) {
  const bool has_gpus = head.contains("SLURM_JOB_GPUS") || head.contains("SLURM_STEP_GPUS");
  return has_prefix_among(name, node_prefixes) ||
         (has_gpus && has_prefix_among(name, gpu_prefixes));
}

}  // namespace troupe::launcher
