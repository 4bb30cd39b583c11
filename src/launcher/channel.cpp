#include "launcher/channel.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/archive.h"
#include "base/error.h"
#include "launcher/message_check.h"
#include "launcher/processes.h"

namespace troupe::launcher {
namespace {

// A message's header. The text follows, and then a newline, without which srun would buffer it.
struct Frame {
  std::uint32_t kind;
  std::int32_t rank;
  std::int32_t number;
  std::uint32_t text_bytes;
};

// Far above a line of output, or a fence of the largest job.
constexpr std::size_t most_text_bytes = 256 << 20;
constexpr std::size_t most_line_bytes = 1 << 20;

[[noreturn]] void fail_to_understand() {
  fail(ErrorClass::other, "something else has written into the launcher's stream");
}

}  // namespace

Channel::Channel(Descriptor from, Descriptor to) : from_(std::move(from)), to_(std::move(to)) {
  make_non_blocking(from_);
  make_non_blocking(to_);
}

void Channel::send(const AgentMessage& message) {
  unsent_ += to_bytes(Frame{static_cast<std::uint32_t>(message.kind), message.rank, message.number,
                            static_cast<std::uint32_t>(message.text.size())});
  send_line(message.text);
}

void Channel::send_line(std::string_view line) { (unsent_ += line) += '\n'; }

Channel::Events Channel::events() const {
  return {{{from_.get(), POLLIN}, {unsent_.empty() ? -1 : to_.get(), POLLOUT}}};
}

bool Channel::transfer(const pollfd* events) {
  // If the other end has gone, what it said last is still to be read.
  if (events[1].revents != 0 && !write_some(to_, unsent_)) unsent_.clear();
  if (events[0].revents == 0) return true;
  received_.erase(0, std::exchange(used_, 0));
  std::array<char, 65536> chunk;
  const ssize_t count = read(from_.get(), chunk.data(), chunk.size());
  if (count < 0) return errno == EAGAIN || errno == EINTR;
  received_.append(chunk.data(), static_cast<std::size_t>(count));
  return count > 0;
}

void Channel::flush() { write_all(to_.get(), std::exchange(unsent_, {})); }

std::optional<AgentMessage> Channel::next() {
  const std::string_view bytes = std::string_view(received_).substr(used_);
  const std::optional<Frame> frame = from_bytes<Frame>(bytes.substr(0, sizeof(Frame)));
  if (!frame) return std::nullopt;
  const std::size_t end = sizeof(Frame) + frame->text_bytes;
  if (frame->kind > static_cast<std::uint32_t>(AgentMessage::Kind::finished) ||
      frame->text_bytes > most_text_bytes || (bytes.size() > end && bytes[end] != '\n'))
    fail_to_understand();
  if (bytes.size() <= end) return std::nullopt;
  used_ += end + 1;
  AgentMessage message{static_cast<AgentMessage::Kind>(frame->kind), frame->rank, frame->number,
                       std::string(bytes.substr(sizeof(Frame), frame->text_bytes))};
  if (!is_valid(message)) fail_to_understand();
  return message;
}

std::optional<std::string> Channel::next_line() {
  const std::size_t end = received_.find('\n', used_);
  if (std::min(end, received_.size()) - used_ > most_line_bytes) fail_to_understand();
  if (end == std::string::npos) return std::nullopt;
  const std::size_t start = std::exchange(used_, end + 1);
  return received_.substr(start, end - start);
}

}  // namespace troupe::launcher
