// Spawning and published names under another's launcher, with PMIx's own calls.
#pragma once

#include "bootstrap/launcher_request.h"

namespace troupe::pmix {

// Blocks until the server has answered.
LauncherAnswer ask_server(const LauncherRequest& request);

}  // namespace troupe::pmix
