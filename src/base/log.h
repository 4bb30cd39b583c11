#pragma once

#include <set>
#include <string>
#include <string_view>

namespace troupe {

// Writes "troupe: <text>" to standard error in one piece, so that ranks' lines do not mix.
void log_line(std::string_view text);

// The voice of TROUPE_EXPLAIN: says each distinct thing once.
class Explainer {
 public:
  void enable(int rank) { rank_ = rank; }
  bool enabled() const { return rank_ >= 0; }
  void say_once(const std::string& text);

 private:
  int rank_ = -1;
  std::set<std::string> said_;
};

}  // namespace troupe
