// Protecting a listening TCP socket from idle connections.
#pragma once

namespace troupe {

// Sets TCP_DEFER_ACCEPT: the kernel holds a new connection until it sends data, for up to an hour.
// A silent one then takes no descriptor and delays nobody.
void hold_back_silent_callers(int listener);

}  // namespace troupe
