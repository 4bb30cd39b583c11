// Getting an agent to run on a host.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "launcher/channel.h"

namespace troupe::launcher {

// The argument that makes mpirun an agent, whose channel is its standard input and output.
inline constexpr std::string_view agent_option = "--agent";

struct StartedAgent {
  std::string host;
  std::string means;  // Such as "ssh"; empty on this host.
  pid_t process;      // The agent, or what carries its channel.
  Channel channel;
};

// By a fork for "localhost", by srun for a node of our Slurm allocation, and otherwise by ssh. We
// must not have started a thread.
std::vector<StartedAgent> start_agents(std::vector<std::string> hosts);

// The other end of ssh or srun.
int run_as_remote_agent();

}  // namespace troupe::launcher
