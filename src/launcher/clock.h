// Deadlines for the launcher's poll loops.
#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <span>

namespace troupe::launcher {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();

// May return early.
inline void poll_until(std::span<pollfd> events, Clock::time_point deadline) {
  using namespace std::chrono_literals;
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  poll(events.data(), events.size(),
       deadline == never ? -1 : static_cast<int>(std::clamp(wait, 0ms, 86'400'000ms).count()));
}

}  // namespace troupe::launcher
