// Keeps one rank's output from landing in the middle of another's line.
#pragma once

#include <utility>
#include <vector>

#include "launcher/channel.h"
#include "launcher/clock.h"

namespace troupe::launcher {

// Once part of a rank's line has been shown, holds other ranks' output back for a while, so that
// the rest of the line can follow it. Both functions return the output that may now be shown.
class LineKeeper {
 public:
  std::vector<AgentMessage> pass(AgentMessage message, Clock::time_point now) {
    const bool is_open = deadline_ != never;
    if (is_open && message.rank != rank_) {
      held_bytes_ += message.text.size();
      held_.push_back(std::move(message));
      return release(held_bytes_ < most_held_bytes ? now : never);
    }
    std::vector<AgentMessage> free;
    if (message.text.ends_with('\n')) {
      free = release(never);
    } else if (!is_open) {
      rank_ = message.rank;
      deadline_ = now + longest_wait;
    }
    free.insert(free.begin(), std::move(message));
    return free;
  }

  std::vector<AgentMessage> release(Clock::time_point now) {
    if (now < deadline_) return {};
    deadline_ = never;
    held_bytes_ = 0;
    return std::exchange(held_, {});
  }

  Clock::time_point deadline() const { return deadline_; }

 private:
  static constexpr std::chrono::seconds longest_wait{2};
  static constexpr std::size_t most_held_bytes = 16 << 20;

  int rank_ = 0;
  Clock::time_point deadline_ = never;
  std::vector<AgentMessage> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace troupe::launcher
