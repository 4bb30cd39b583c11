#include "launcher/agent_start.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "launcher/agent.h"
#include "launcher/hosts.h"
#include "launcher/processes.h"
#include "launcher/program.h"
#include "launcher/slurm_step.h"

namespace troupe::launcher {
namespace {

std::string quoted_for_shell(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

// Kubernetes' MPI operator gives options for ssh in the variable of whichever MPI it expects.
std::string options_for_ssh() {
  for (const char* name :
       {"OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
        "HYDRA_LAUNCHER_EXTRA_ARGS", "HYDRA_LAUNCH_EXTRA_ARGS"}) {
    if (!environment_value(name).empty()) return fmt::format(" {}", environment_value(name));
  }
  return "";
}

// ssh hands its command to a shell, so our own path is all that goes in it. The job follows on the
// channel.
std::vector<std::string> ssh_command(const std::string& host, const std::string& mpirun) {
  std::string ssh = read_settings(environ).ssh;
  const bool is_one_path = access(ssh.c_str(), F_OK) == 0 && ssh != "ssh";
  if (ssh == "ssh") ssh += options_for_ssh();
  std::vector<std::string> command = is_one_path ? std::vector{ssh} : split(ssh, white_space);
  command.push_back(host);
  command.push_back(fmt::format("exec {} {}", quoted_for_shell(mpirun), agent_option));
  return command;
}

// The keeper stays as the agent's parent, to kill what it leaves if it is killed itself.
int run_with_keeper(Channel head) {
  adopt_orphans();
  const pid_t agent = check_system_call(fork(), "start the agent");
  if (agent == 0) run_agent(std::move(head));
  prctl(PR_SET_NAME, "troupe-keeper");
  int status = 0;
  waitpid(agent, &status, 0);
  if (status != 0) kill_descendants();
  return status == 0 ? 0 : 1;
}

// A fork is quicker than an exec, and inherits the topology. The head's only other thread writes
// its output, and holds no lock that an agent needs.
Link start_here(bool needs_keeper) {
  topology_of_host();
  Pipe down;
  Pipe up;
  const pid_t agent = check_system_call(fork(), "start the agent");
  if (agent == 0) {
    down.writer = {};
    up.reader = {};
    close_as_exec_would({down.reader.get(), up.writer.get()});
    Channel head(std::move(down.reader), std::move(up.writer));
    if (!needs_keeper) run_agent(std::move(head));
    setsid();
    try {
      _exit(run_with_keeper(std::move(head)));
    } catch (const Error& error) {
      log_line(error.what());
      _exit(1);
    }
  }
  return {"localhost", "", agent, Channel(std::move(up.reader), std::move(down.writer))};
}

Link start_through(const std::vector<std::string>& command, Environment environment,
                   const std::string& host) {
  Pipe down;
  Pipe up;
  // In a session of its own, ssh or srun does not get Ctrl-C, and so survives to tell the agent.
  SpawnOptions starter{.command = command,
                       .environment = std::move(environment),
                       .standard_streams = {down.reader.get(), up.writer.get(), STDERR_FILENO},
                       .has_own_session = true};
  try {
    starter.path = find_program(command.front(), starter.environment);
    return {host, command.front(), spawn(starter),
            Channel(std::move(up.reader), std::move(down.writer))};
  } catch (const CannotRun& error) {
    fail(ErrorClass::other, "cannot reach {}: {}", host, error.what());
  }
}

}  // namespace

std::vector<Link> start_agents(std::vector<std::string> hosts, bool shares_head) {
  make_room_for_descriptors(2 * hosts.size(), fmt::format("{} hosts", hosts.size()));
  const std::string mpirun = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<Link> agents;
  if (std::erase(hosts, "localhost") > 0) agents.push_back(start_here(shares_head));
  const std::vector<Host> allocation = read_slurm_nodes(
      environment_value("SLURM_JOB_NODELIST"), environment_value("SLURM_JOB_CPUS_PER_NODE"));
  std::optional<ResourcesByNode> resources;
  for (const std::string& host : hosts) {
    const auto node = std::ranges::find(allocation, host, &Host::name);
    if (node == allocation.end()) {
      agents.push_back(start_through(ssh_command(host, mpirun), own_environment(), host));
      continue;
    }
    if (!resources) resources = ask_for_resources();
    std::vector<std::string> command = srun_command(*node, *resources);
    command.insert(command.end(), {mpirun, std::string(agent_option)});
    agents.push_back(start_through(command, environment_for_srun(own_environment()), host));
  }
  return agents;
}

int run_as_remote_agent() {
  return run_with_keeper({Descriptor(STDIN_FILENO), Descriptor(STDOUT_FILENO)});
}

}  // namespace troupe::launcher
