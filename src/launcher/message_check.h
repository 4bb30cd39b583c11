// Validates a message between the head and an agent before it is acted on.
#pragma once

#include "launcher/channel.h"

namespace troupe::launcher {

// Whether the message's numbers are in range, and its text is what its kind promises.
bool is_valid(const AgentMessage& message);
// The same for a LauncherRequest.
bool is_valid_request(std::string_view bytes);

}  // namespace troupe::launcher
