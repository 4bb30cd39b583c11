// Troupe's own lines on standard error.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace troupe {

// Writes "troupe: <text>" to standard error in one piece, so that ranks' lines do not mix.
void log_line(std::string_view text);

// Logs "troupe: refused <what>: <why>", once for each text. Anyone who can connect can cause a
// refusal, so a process logs no more than `most_refusals`, and then says that it has stopped.
inline constexpr std::size_t most_refusals = 64;
void log_refusal(std::string_view what, std::string_view why);

// Prints the lines of TROUPE_EXPLAIN, each distinct one once.
class Explainer {
 public:
  void enable() { is_enabled_ = true; }
  bool enabled() const { return is_enabled_; }
  void say_once(const std::string& text);

 private:
  bool is_enabled_ = false;
  std::set<std::string> said_;
};

}  // namespace troupe
