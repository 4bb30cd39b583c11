// The head's part in PMIx wire-up.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "launcher/channel.h"
#include "launcher/job.h"

namespace troupe::launcher {

// Joins the nodes' contributions to a fence, and fetches a rank's published data for the nodes that
// ask for it.
class PmixRelay {
 public:
  using Send = std::function<void(int node, const AgentMessage& message)>;

  PmixRelay(std::vector<RankLocation> locations, int node_count, Send send)
      : locations_(std::move(locations)), node_count_(node_count), send_(std::move(send)) {}

  void handle(int node, const AgentMessage& message) {
    if (message.kind == AgentMessage::Kind::fence) {
      fence_.text += message.text;
      if (++fenced_nodes_ < node_count_) return;
      for (int each = 0; each < node_count_; ++each) send_(each, fence_);
      fence_.text.clear();
      fenced_nodes_ = 0;
    } else if (message.kind == AgentMessage::Kind::wants_data) {
      std::vector<int>& askers = askers_[message.rank];
      if (askers.empty())
        send_(locations_.at(static_cast<std::size_t>(message.rank)).node, message);
      askers.push_back(node);
    } else {
      for (const int asker : std::exchange(askers_[message.rank], {})) send_(asker, message);
    }
  }

 private:
  std::vector<RankLocation> locations_;
  int node_count_;
  Send send_;
  AgentMessage fence_{AgentMessage::Kind::fence};
  int fenced_nodes_ = 0;
  std::map<int, std::vector<int>> askers_;  // The nodes that wait for each rank's data.
};

}  // namespace troupe::launcher
