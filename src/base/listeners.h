// The TCP sockets that other libraries listen on in this process.
#pragma once

#include <cstdint>
#include <map>

namespace troupe {

// The descriptor of each, by its port in the network's byte order.
std::multimap<std::uint16_t, int> tcp_listeners();

// Has the kernel hold each new connection back until it says something, for up to an hour, so that
// a silent one takes no descriptor and keeps nobody waiting.
void hold_back_silent_callers(int listener);

}  // namespace troupe
