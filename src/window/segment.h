// The memory behind MPI_Win_allocate and MPI_Win_allocate_shared.
#pragma once

#include <span>

#include "engine/communicator.h"
#include "transport/shm/mapping.h"

namespace troupe::window {

// Zeroed memory for this process alone.
shm::Mapping<std::byte> map_privately(std::size_t bytes);

// Zeroed memory that the members on this node all map. They are `neighbours`, in order, and pass
// the same size. Collective, and fails on all members or none.
shm::Mapping<std::byte> map_shared(Communicator& members, std::span<const int> neighbours,
                                   std::size_t bytes);

}  // namespace troupe::window
