// The head's connection to the Ray broker. python/troupe/ray/_control.py is the other end.
#pragma once

#include <optional>
#include <string>

#include "launcher/job_monitor.h"

namespace troupe::launcher {

// The *broker* is a Python process that reserves a placement group for each job, runs an agent in
// an actor on each node, and relays the agents' channels.
class RayBroker {
 public:
  static constexpr const char* broker_has_ended =
      "the Python process that connects mpirun to Ray has ended";

  // Starts the broker, unless that has started mpirun and given it this socket.
  explicit RayBroker(std::optional<int> socket);

  // Negative once the broker has gone.
  int descriptor() const { return socket_.get(); }
  // Never blocks. Returns why no job can go on, if none can.
  std::optional<std::string> listen();
  // A socket for one job's packets.
  Descriptor add_job();

  // Tells the broker how the jobs ended, and waits for it to release what they held.
  void dismiss(const JobResult& result, std::string_view output_tail);

 private:
  Descriptor socket_;
  std::optional<pid_t> process_;  // If we have started it.
  bool is_serving_ = false;
};

}  // namespace troupe::launcher
