// Joining two groups whose roots have a socket between them, as MPI_Comm_accept, MPI_Comm_connect
// and MPI_Comm_join do. The roots swap their groups' cards, and all form a bridge world.
#pragma once

#include <functional>
#include <string>

#include "runtime/bridge_world.h"
#include "runtime/dynamic/port.h"

namespace troupe {

enum class JoiningCall : std::uint8_t { spawn, accept, connect };

// Collective. Roots wait for the world outside, where no mismatch or deadlock would be found.
void check_same_call(Communicator& group, int root, JoiningCall call);

// Collective. Runs `work` at the root, and gives every member its result or throws its error.
std::string at_root(Communicator& group, int root, const std::function<std::string()>& work);

// Collective over both groups. `dial` is called once, at the root, and the waiter must then be
// watching the socket that it returns.
Communicator join_over_socket(Process& process, Communicator& group, int root, BridgeSide side,
                              const std::function<FramedSocket(SocketWaiter& waiter)>& dial);

}  // namespace troupe
