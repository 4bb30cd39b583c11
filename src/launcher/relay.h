#pragma once

#include <functional>
#include <map>
#include <vector>

#include "launcher/channel.h"
#include "launcher/job.h"

namespace troupe::launcher {

// The head's part in wiring up: it joins the nodes' fences, and fetches what a rank has published
// for the nodes that ask.
class Relay {
 public:
  using Send = std::function<void(int node, const Note& note)>;

  Relay(std::vector<Seat> seats, int node_count, Send send)
      : seats_(std::move(seats)), node_count_(node_count), send_(std::move(send)) {}

  void hear(int node, const Note& note) {
    if (note.kind == Note::Kind::fence) {
      fence_.text += note.text;
      if (++fenced_nodes_ < node_count_) return;
      for (int each = 0; each < node_count_; ++each) send_(each, fence_);
      fence_.text.clear();
      fenced_nodes_ = 0;
    } else if (note.kind == Note::Kind::wants_data) {
      std::vector<int>& askers = askers_[note.rank];
      if (askers.empty()) send_(seats_.at(static_cast<std::size_t>(note.rank)).node, note);
      askers.push_back(node);
    } else {
      for (const int asker : std::exchange(askers_[note.rank], {})) send_(asker, note);
    }
  }

 private:
  std::vector<Seat> seats_;
  int node_count_;
  Send send_;
  Note fence_{Note::Kind::fence};
  int fenced_nodes_ = 0;
  std::map<int, std::vector<int>> askers_;  // The nodes that wait for each rank's data.
};

}  // namespace troupe::launcher
