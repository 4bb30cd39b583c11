#include "base/log.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/system.h"

namespace troupe {

void log_line(std::string_view text) {
  write_all(STDERR_FILENO, fmt::format("troupe: {}\n", text));
}

void Explainer::say_once(const std::string& text) {
  if (enabled() && said_.insert(text).second) log_line("explain: " + text);
}

}  // namespace troupe
