// The head's connection to the Ray broker. python/troupe/ray/_control.py is the other end, and
// lists the messages.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/clock.h"
#include "launcher/job_monitor.h"
#include "launcher/link.h"
#include "launcher/options.h"

namespace troupe::launcher {

// The *broker* is a Python process that reserves a placement group for the job, runs an agent in an
// actor on each node, and relays the agents' channels.
class RayBroker {
 public:
  // Starts the broker, unless it started mpirun, and asks it for the nodes.
  explicit RayBroker(const Options& options);

  // Negative once the broker has gone.
  int descriptor() const { return socket_.get(); }
  // Adds a link for each node that has come, and never blocks. Returns why the job cannot go on, if
  // it cannot.
  std::optional<std::string> listen(std::vector<Link>& links);
  bool has_all_nodes() const { return missing_slots_ == 0; }

  Assignment assign_ranks(const Mapping& mapping) const;
  // Adds what is particular to that node.
  Job job_for(int node, Job job) const;

  // Tells the broker how the job ended, and waits for it to release the placement group.
  void dismiss(const JobResult& result, std::string_view output_tail);

 private:
  struct Node {
    std::string name;
    std::vector<std::string> copies;  // By program.
    std::vector<std::string> gpus;    // By slot.
  };

  void start();
  void send(const std::vector<std::string>& fields);
  Link add_node(const std::vector<std::string>& fields, Descriptor channel);

  Descriptor socket_;
  std::optional<pid_t> process_;  // If we have started it.
  std::size_t program_count_;
  std::size_t missing_slots_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace troupe::launcher
