#pragma once

#include <string>
#include <utility>

#include "launcher/channel.h"
#include "launcher/line_reader.h"

namespace troupe::launcher {

// Once part of a rank's line has been shown, holds other ranks' output back for a while, so that
// the rest of the line can follow it. Both functions return the encoded notes that may now be sent.
class LineKeeper {
 public:
  std::string pass(const Note& note, Clock::time_point now) {
    if (note.kind != Note::Kind::output) return note.encode();
    const bool is_open = deadline_ != never;
    if (is_open && note.rank != rank_) {
      held_ += note.encode();
      return held_.size() < most_held_bytes ? "" : release(never);
    }
    if (note.text.ends_with('\n')) return note.encode() + release(never);
    rank_ = note.rank;
    if (!is_open) deadline_ = now + longest_wait;
    return note.encode();
  }

  std::string release(Clock::time_point now) {
    if (now < deadline_) return {};
    deadline_ = never;
    return std::exchange(held_, {});
  }

  Clock::time_point deadline() const { return deadline_; }

 private:
  static constexpr std::chrono::seconds longest_wait{2};
  static constexpr std::size_t most_held_bytes = 16 << 20;

  int rank_ = 0;
  Clock::time_point deadline_ = never;
  std::string held_;
};

}  // namespace troupe::launcher
