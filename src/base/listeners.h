// TCP sockets that listen.
#pragma once

namespace troupe {

// Has the kernel hold each new connection back until it says something, for up to an hour, so that
// a silent one takes no descriptor and keeps nobody waiting.
void hold_back_silent_callers(int listener);

}  // namespace troupe
