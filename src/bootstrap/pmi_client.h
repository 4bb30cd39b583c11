#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "bootstrap/bootstrap.h"

namespace troupe::pmi {

// Connects to a launcher that speaks PMI-1: MPICH's and Intel's mpiexec, and srun --mpi=pmi2. Null
// if none has left this process a socket.
std::unique_ptr<Bootstrap> connect_to_launcher();

// Each rank's node, from a PMI_process_mapping such as "(vector,(0,2,3),(2,1,1))". Each block is a
// first node, a number of nodes and the ranks on each; the blocks repeat until the ranks run out.
// A number alone is the node of one rank. Empty if the text is not of that form.
std::vector<std::uint64_t> read_process_mapping(std::string_view mapping, int rank_count);

}  // namespace troupe::pmi
