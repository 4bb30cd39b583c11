// Keeps the end of each rank's output, to quote when a job on Ray fails.
#pragma once

#include <map>
#include <string>

#include "launcher/channel.h"

namespace troupe::launcher {

// The last few KiB that each rank wrote, with both of its streams merged.
class OutputTails {
 public:
  static constexpr std::size_t most_bytes = 4096;

  void add(const AgentMessage& output) {
    std::string& tail = tails_[output.rank];
    tail += output.text;
    if (tail.size() <= most_bytes) return;
    // From the start of a line, unless that would leave nothing.
    const std::size_t excess = tail.size() - most_bytes;
    const std::size_t line_end = tail.find('\n', excess - 1);
    tail = tail.substr(line_end < tail.size() - 1 ? line_end + 1 : excess);
  }

  std::string of(int rank) const { return tails_.contains(rank) ? tails_.at(rank) : ""; }

 private:
  std::map<int, std::string> tails_;
};

}  // namespace troupe::launcher
