#include "launcher/screen.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

namespace troupe::launcher {
namespace {

constexpr int no_rank = -1;
constexpr int launcher_rank = -2;

bool are_one_file(int first, int second) {
  struct stat one{};
  struct stat other{};
  return fstat(first, &one) == 0 && fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

}  // namespace

Screen::Screen()
    : are_one_file_(are_one_file(STDOUT_FILENO, STDERR_FILENO)),
      open_output_rank_(no_rank),
      open_error_rank_(no_rank) {}

bool Screen::write(int descriptor, int rank, std::string_view text) {
  const std::string filtered = descriptor == STDERR_FILENO ? without_repeats(text) : "";
  if (descriptor == STDERR_FILENO) text = filtered;
  if (text.empty()) return true;
  int& open_rank =
      descriptor == STDOUT_FILENO || are_one_file_ ? open_output_rank_ : open_error_rank_;
  if (open_rank != no_rank && open_rank != rank) write_all(descriptor, "\n");
  open_rank = text.ends_with('\n') ? no_rank : rank;
  return write_all(descriptor, text);
}

void Screen::say(std::string_view text) {
  write(STDERR_FILENO, launcher_rank, fmt::format("troupe: {}\n", text));
}

// Ranks cannot know what others have explained or warned of, so we show each such line once.
std::string Screen::without_repeats(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    const bool is_notice =
        line.starts_with("troupe: explain: ") || line.starts_with("troupe: warning: ");
    if (!is_notice || said_.emplace(line).second) kept += line;
    text.remove_prefix(line.size());
  }
  return kept;
}

}  // namespace troupe::launcher
