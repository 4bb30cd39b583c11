// The agent's end of output forwarding.
#pragma once

#include <string>

#include "base/system.h"
#include "launcher/clock.h"

namespace troupe::launcher {

// Reads one of a rank's output pipes, and hands the text on in whole lines.
class LineReader {
 public:
  LineReader(Descriptor pipe, bool may_prompt) : pipe_(std::move(pipe)), may_prompt_(may_prompt) {}

  // Negative once the pipe has closed.
  int descriptor() const { return pipe_.get(); }

  // Reads once, and returns the lines that this completes.
  std::string read();
  // Returns all that has been written so far, whole or not.
  std::string drain();

  // When an unfinished line should be shown anyway, as it may be a prompt or a progress bar.
  Clock::time_point deadline() const;

 private:
  std::size_t read_chunk();

  Descriptor pipe_;
  bool may_prompt_;
  std::string unfinished_;
  Clock::time_point line_began_;
  Clock::time_point last_read_;
};

}  // namespace troupe::launcher
