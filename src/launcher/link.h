#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "launcher/channel.h"

namespace troupe::launcher {

// The head's line to one agent.
struct Link {
  std::string host;
  std::string means;               // Such as "ssh"; empty on this host.
  std::optional<pid_t> process;    // The agent, or what carries its channel, if that is our child.
  std::optional<Channel> channel;  // Until the agent has finished, or we with it.
  bool has_greeted = false;
  std::size_t untaken_bytes = 0;
  int missed_beats = 0;

  std::string name() const { return means.empty() ? host_name() : host; }

  void send(const Note& note);
  // Lines that come before the greeting are remarks. Throws if the agent is of another version.
  std::optional<Note> next();
  // What it means if the channel closes before the agent has finished.
  std::string describe_loss() const;
};

}  // namespace troupe::launcher
