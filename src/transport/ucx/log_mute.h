#pragma once

#include <string_view>

#include "transport/ucx/library.h"

namespace troupe::ucx {

// While this lives, UCX prints no messages from this thread, except fatal ones. Mutes do not nest.
class LogMute {
 public:
  // Given the name of one of UCX's functions, it mutes only that function's messages.
  explicit LogMute(const Library& library, std::string_view function = {});
  LogMute(const LogMute&) = delete;
  LogMute& operator=(const LogMute&) = delete;
  ~LogMute();
};

}  // namespace troupe::ucx
