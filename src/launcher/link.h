// The head's connection to one agent.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "launcher/channel.h"

namespace troupe::launcher {

struct Link {
  std::string host;
  std::string means;  // Such as "ssh"; empty on this host.
  // Our child for this link, if any: the agent itself, or ssh or srun.
  std::optional<pid_t> process;
  // Empty once the agent has finished, or the head has given up on it.
  std::optional<Channel> channel;
  bool has_greeted = false;
  bool has_exited = false;  // Its process, which has been reaped.
  std::size_t untaken_bytes = 0;
  int missed_heartbeats = 0;

  std::string name() const { return means.empty() ? host_name() : host; }

  void send(const AgentMessage& message);
  // The next message. Lines before the agent's greeting become remarks for the user. Throws if the
  // agent is of another version.
  std::optional<AgentMessage> next();
  // The error message for a channel that closed before its agent had finished.
  std::string describe_loss() const;
};

}  // namespace troupe::launcher
