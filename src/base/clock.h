#pragma once

#include <poll.h>

#include <chrono>
#include <span>

namespace troupe {

using Time = std::chrono::steady_clock::time_point;
using Duration = Time::duration;
inline constexpr Time never = Time::max();

// Where an engine gets the time, and how it sleeps. Tests give it a clock that jumps ahead.
class Clock {
 public:
  static Clock& steady();

  virtual Time now() const = 0;
  // Returns when a descriptor is ready or the deadline has come, or sooner.
  virtual void sleep(std::span<pollfd> descriptors, Time deadline) = 0;

 protected:
  ~Clock() = default;
};

}  // namespace troupe
