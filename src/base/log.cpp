#include "base/log.h"

#include <fmt/core.h>
#include <unistd.h>

#include <mutex>

#include "base/system.h"
#include "base/text.h"

namespace troupe {

void log_line(std::string_view text) {
  write_all(STDERR_FILENO, fmt::format("troupe: {}\n", text));
}

void log_refusal(std::string_view what, std::string_view why) {
  static std::mutex mutex;
  static auto& said = *new std::set<std::string>;  // Threads may call this while the process exits.
  const std::scoped_lock lock(mutex);
  if (said.size() > most_refusals) return;
  const auto [text, is_new] = said.insert(fmt::format("refused {}: {}", what, printable(why)));
  if (is_new) log_line(said.size() > most_refusals ? "further refusals are not logged" : *text);
}

void Explainer::say_once(const std::string& text) {
  if (enabled() && said_.insert(text).second) log_line("explain: " + text);
}

}  // namespace troupe
