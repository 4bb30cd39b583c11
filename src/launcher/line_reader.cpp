#include "launcher/line_reader.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace troupe::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_silence = 250ms;
constexpr auto longest_hold = 2s;
constexpr std::size_t longest_line = 16 << 20;

}  // namespace

std::size_t LineReader::read_chunk() {
  std::array<char, 65536> chunk;
  const ssize_t count = pipe_ ? ::read(pipe_.get(), chunk.data(), chunk.size()) : 0;
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) pipe_ = {};
    return 0;
  }
  last_read_ = Clock::now();
  if (unfinished_.empty()) line_began_ = last_read_;
  unfinished_.append(chunk.data(), static_cast<std::size_t>(count));
  return static_cast<std::size_t>(count);
}

std::string LineReader::read() {
  const std::size_t old_size = unfinished_.size();
  read_chunk();
  if (!pipe_ || unfinished_.size() >= longest_line) return std::exchange(unfinished_, {});
  const std::size_t last = std::string_view(unfinished_).substr(old_size).rfind('\n');
  if (last == std::string_view::npos) return {};
  std::string lines = std::exchange(unfinished_, unfinished_.substr(old_size + last + 1));
  lines.resize(old_size + last + 1);
  line_began_ = last_read_;
  return lines;
}

std::string LineReader::drain() {
  // Only what is there now: a process that the rank left behind could write for ever.
  int waiting = 0;
  if (pipe_) ioctl(pipe_.get(), FIONREAD, &waiting);
  while (waiting > 0 && pipe_) waiting -= static_cast<int>(read_chunk());
  return std::exchange(unfinished_, {});
}

Clock::time_point LineReader::deadline() const {
  if (unfinished_.empty()) return never;
  if (!may_prompt_) return line_began_ + longest_hold;
  return std::min(last_read_ + longest_silence, line_began_ + longest_hold);
}

}  // namespace troupe::launcher
