// One job's nodes on a Ray cluster. The broker releases them when this is destroyed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/link.h"
#include "launcher/options.h"
#include "launcher/ray_broker.h"

namespace troupe::launcher {

class RayReservation {
 public:
  RayReservation(RayBroker& broker, int job, const Options& options);

  // Negative once the broker has gone.
  int descriptor() const { return socket_.get(); }
  // Adds a link for each node that has come, and never blocks. Returns what has gone wrong, if
  // anything has.
  std::optional<std::string> listen(std::vector<Link>& links);
  bool has_all_nodes() const { return size_ > 0 && missing_slots_ == 0; }

  // The rest need all nodes.
  Universe universe() const { return {cluster_room_}; }
  // Settles the programs' numbers of ranks too.
  Assignment assign_ranks(Mapping& mapping) const;
  // Adds what is particular to that node.
  Job job_for(int node, Job job) const;

 private:
  struct Node {
    std::string name;
    std::vector<std::string> copies;  // By program.
    std::vector<std::string> gpus;    // By slot.
  };

  Link add_node(const std::vector<std::string>& fields, Descriptor channel);

  Descriptor socket_;
  std::size_t program_count_;
  int size_ = 0;
  int cluster_room_ = 0;  // For ranks like these, were it idle.
  std::size_t missing_slots_ = 0;
  std::vector<Node> nodes_;
};

}  // namespace troupe::launcher
