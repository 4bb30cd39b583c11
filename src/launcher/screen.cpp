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

Screen::Screen(Tag tag)
    : tag_(tag),
      are_one_file_(are_one_file(STDOUT_FILENO, STDERR_FILENO)),
      open_output_rank_(no_rank),
      open_error_rank_(no_rank) {}

void Screen::show(Note output) { queue(lines_.pass(std::move(output), Clock::now())); }

void Screen::say(std::string_view text) {
  release(never);
  queue({{Note::Kind::output, launcher_rank, STDERR_FILENO, fmt::format("troupe: {}\n", text)}});
}

void Screen::release(Clock::time_point now) { queue(lines_.release(now)); }

void Screen::queue(std::vector<Note> notes) {
  if (notes.empty()) return;
  if (!std::exchange(has_writer_, true)) std::thread([this] { write_for_ever(); }).detach();
  const std::scoped_lock lock(mutex_);
  for (Note& note : notes) {
    unwritten_bytes_ += note.text.size();
    queued_.push_back(std::move(note));
  }
  has_work_.notify_one();
}

void Screen::write_for_ever() {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return !queued_.empty(); });
    const Note note = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    write(note);
    unwritten_bytes_ -= note.text.size();
    doorbell_.ring();
  }
}

void Screen::write(const Note& note) {
  const bool is_error = note.number == STDERR_FILENO;
  int& open_rank = is_error && !are_one_file_ ? open_error_rank_ : open_output_rank_;
  std::string tag;
  if (tag_ != Tag::none && note.rank != launcher_rank) {
    tag = tag_ == Tag::rank
              ? fmt::format("[{}] ", note.rank)
              : fmt::format("[1,{}]<{}>: ", note.rank, is_error ? "stderr" : "stdout");
  }
  std::string shown;
  for (std::string_view text = note.text; !text.empty();) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    // Ranks cannot know what others have explained or warned of, so we show each such line once.
    const bool is_notice =
        line.starts_with("troupe: explain: ") || line.starts_with("troupe: warning: ");
    if (is_error && is_notice && !said_.emplace(line).second) continue;
    if (open_rank != note.rank) (shown += open_rank == no_rank ? "" : "\n") += tag;
    shown += line;
    open_rank = line.ends_with('\n') ? no_rank : note.rank;
  }
  if (!write_all(is_error ? STDERR_FILENO : STDOUT_FILENO, shown)) error_number_ = errno;
}

}  // namespace troupe::launcher
