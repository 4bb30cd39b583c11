#pragma once

#include <map>
#include <string>

#include "launcher/channel.h"

namespace troupe::launcher {

// The end of what each rank has written, on both of its streams.
class LastWords {
 public:
  static constexpr std::size_t most_bytes = 4096;

  void hear(const Note& output) {
    std::string& words = words_[output.rank];
    words += output.text;
    if (words.size() <= most_bytes) return;
    // From the start of a line, unless that would leave nothing.
    const std::size_t excess = words.size() - most_bytes;
    const std::size_t line_end = words.find('\n', excess - 1);
    words = words.substr(line_end < words.size() - 1 ? line_end + 1 : excess);
  }

  std::string of(int rank) const { return words_.contains(rank) ? words_.at(rank) : ""; }

 private:
  std::map<int, std::string> words_;
};

}  // namespace troupe::launcher
