// Keeping a program or a library of another MPI from running as a world of one on every rank.
//
// Behind a script or an interpreter it cannot be seen beforehand, and a process that merely loads
// it has done nothing wrong. So the ranks get variables that lead such an MPI, when it is
// initialised, to this agent: MPICH and Intel MPI call a PMI-1 port, and Open MPI fails to start
// and sends the reason to the PMIx server.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/system.h"
#include "launcher/environment.h"

namespace troupe::launcher {

class OtherMpis {
 public:
  // For a job of several ranks. `claim_rank` takes these variables away again.
  void set_variables(Environment& environment, int rank);

  // Readable when `take_caller` has something to do; -1 until there are ranks.
  int descriptor() const { return listener_.get(); }
  // The rank in which MPICH or Intel MPI has called, unless the caller was a stranger.
  std::optional<int> take_caller();

 private:
  void listen();

  Descriptor listener_;
  int port_ = 0;
  // A rank's PMI_ID is this plus the rank, so that a stray connection ends no job.
  const int first_id_ = static_cast<int>(random_number() % (1 << 30));
  std::vector<int> ranks_;
  std::vector<Descriptor> callers_;  // They wait for an answer until the job ends.
};

// What to tell the user of a rank.
std::string refusal_of_mpich(int rank, bool has_mpich_abi);
std::string refusal_of_open_mpi(int rank);

}  // namespace troupe::launcher
