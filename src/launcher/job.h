#pragma once

#include <map>
#include <string>
#include <vector>

namespace troupe::launcher {

using Environment = std::map<std::string, std::string>;

// Adds a NAME=value entry.
inline void set_entry(Environment& environment, const std::string& entry) {
  const std::size_t equals = entry.find('=');
  if (equals != std::string::npos) environment[entry.substr(0, equals)] = entry.substr(equals + 1);
}

// What the user asked for.
struct Job {
  static constexpr int most_ranks = 4096;

  int rank_count = 0;
  bool has_mpich_abi = false;
  std::vector<std::string> command;
};

}  // namespace troupe::launcher
