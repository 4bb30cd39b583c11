// An intercommunicator whose groups need not share a world. Most of its members may never have
// heard of each other, so they exchange cards and form a *bridge world* for it. bridges.h says how
// that ends.
#pragma once

#include "communicator/constructors.h"
#include "runtime/process.h"

namespace troupe {

// Which group has the bridge world's first ranks.
enum class BridgeSide : std::uint8_t { first, either, second };

// Collective over both groups. So is `swap`, which gives each member what the other group passed.
// The world stays only if the caller makes a World::Use before it advances the engine.
Communicator form_bridge(Process& process, Communicator& local, BridgeSide side,
                         const std::function<std::string(const std::string& ours)>& swap);

// As `join`, for groups of any worlds.
Communicator join_groups_of_any_worlds(Process& process, Communicator& local, int leader,
                                       const Bridge& bridge);

}  // namespace troupe
