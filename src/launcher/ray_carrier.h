// The head's end of python/troupe/ray/_control.py, which lists the messages.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/clock.h"
#include "launcher/link.h"
#include "launcher/options.h"
#include "launcher/referee.h"

namespace troupe::launcher {

// The Python process that reserves a job's place on a Ray cluster, runs an agent on each node, and
// carries the agents' channels.
class RayCarrier {
 public:
  // Starts it, unless it has started us, and asks for the nodes.
  explicit RayCarrier(const Options& options);

  // Negative once it has gone.
  int descriptor() const { return socket_.get(); }
  // Adds a link for each node that has come, and never blocks. Returns why the job cannot go on, if
  // it cannot.
  std::optional<std::string> listen(std::vector<Link>& links);
  bool has_all_nodes() const { return missing_slots_ == 0; }

  Assignment assign_ranks(const Mapping& mapping) const;
  // Adds what is particular to that node.
  Job job_for(int node, Job job) const;

  // Tells it how the job went, and waits for it to give the reservation back.
  void dismiss(const Verdict& verdict, std::string_view last_words);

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
