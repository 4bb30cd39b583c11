#pragma once

#include <cstdint>

#include "base/clock.h"
#include "base/error.h"

namespace troupe {

// Something that has work to do as time passes, such as a transport. engine/progress.h drives them.
class ProgressSource {
 public:
  // How long a waiting thread may sleep, shortest first.
  enum class Sleep : std::uint8_t { not_now, briefly, until_tick, until_woken };

  virtual ~ProgressSource() = default;

  // Does what can be done without waiting, and returns whether there was anything.
  virtual bool poll() { return false; }
  // The same for work that costs a system call to look for, and so is looked for less often.
  virtual bool poll_rarely(Time /*now*/) { return false; }
  // Five times a second, while the engine advances.
  virtual void tick(Time /*now*/) {}

  // From here until `stop_sleeping`, any new work must make `descriptor` readable.
  virtual Sleep prepare_to_sleep() { return Sleep::until_woken; }
  virtual void stop_sleeping(bool /*is_readable*/) {}
  virtual int descriptor() const { return -1; }

  // False while it holds work that could end a wait with no further word from any peer. Until every
  // source is idle, no deadlock is certain.
  virtual bool is_idle() const = 0;

  // The engine has had an error that it cannot recover from, and will not advance again.
  virtual void on_breakdown(const Error& /*cause*/) noexcept {}
};

}  // namespace troupe
