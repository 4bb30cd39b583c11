#pragma once

#include <set>
#include <string>
#include <string_view>

namespace troupe {

// Writes "troupe: <text>" to standard error in one piece, so that ranks' lines do not mix.
void log_line(std::string_view text);

// Says "refused <what>: <why>".
inline void log_refusal(std::string_view what, std::string_view why) {
  log_line(std::string(what) + std::string(why));
}

// The voice of TROUPE_EXPLAIN: says each distinct thing once.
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
