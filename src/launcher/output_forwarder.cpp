#include "launcher/output_forwarder.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "launcher/job.h"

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

OutputForwarder::OutputForwarder(Tag tag)
    : tag_(tag),
      are_one_file_(are_one_file(STDOUT_FILENO, STDERR_FILENO)),
      open_output_rank_(no_rank),
      open_error_rank_(no_rank) {}

// From here on, one number tells the ranks of all jobs apart.
void OutputForwarder::show(int job, AgentMessage output) {
  output.rank += (job - 1) % (INT32_MAX / Job::most_ranks) * Job::most_ranks;
  queue(lines_.pass(std::move(output), Clock::now()));
}

void OutputForwarder::say(std::string_view text) {
  release(never);
  queue({{AgentMessage::Kind::output, launcher_rank, STDERR_FILENO,
          fmt::format("troupe: {}\n", text)}});
}

void OutputForwarder::release(Clock::time_point now) { queue(lines_.release(now)); }

void OutputForwarder::queue(std::vector<AgentMessage> messages) {
  if (messages.empty()) return;
  if (!std::exchange(has_writer_, true)) std::thread([this] { write_for_ever(); }).detach();
  const std::scoped_lock lock(mutex_);
  for (AgentMessage& message : messages) {
    unwritten_bytes_ += message.text.size();
    queued_.push_back(std::move(message));
  }
  has_work_.notify_one();
}

void OutputForwarder::write_for_ever() {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return !queued_.empty(); });
    const AgentMessage message = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    write(message);
    unwritten_bytes_ -= message.text.size();
    doorbell_.ring();
  }
}

void OutputForwarder::write(const AgentMessage& message) {
  const bool is_error = message.number == STDERR_FILENO;
  int& open_rank = is_error && !are_one_file_ ? open_error_rank_ : open_output_rank_;
  std::string tag;
  if (tag_ != Tag::none && message.rank != launcher_rank) {
    const int job = message.rank / Job::most_ranks + 1;
    const int rank = message.rank % Job::most_ranks;
    tag = tag_ == Tag::rank && job == 1 ? fmt::format("[{}]", rank)
                                        : fmt::format("[{},{}]", job, rank);
    tag += tag_ == Tag::rank ? " " : is_error ? "<stderr>: " : "<stdout>: ";
  }
  std::string shown;
  for (std::string_view text = message.text; !text.empty();) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    // Ranks cannot know what others have explained or warned of, so we show each such line once.
    const bool is_notice =
        line.starts_with("troupe: explain: ") || line.starts_with("troupe: warning: ");
    if (is_error && is_notice && !said_.emplace(line).second) continue;
    if (open_rank != message.rank) (shown += open_rank == no_rank ? "" : "\n") += tag;
    shown += line;
    open_rank = line.ends_with('\n') ? no_rank : message.rank;
  }
  if (!write_all(is_error ? STDERR_FILENO : STDOUT_FILENO, shown)) error_number_ = errno;
}

}  // namespace troupe::launcher
