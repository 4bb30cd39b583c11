// Catches a rank that initialises another MPI library, which would otherwise run as a world of one
// on every rank.
//
// Behind a script or an interpreter such a library cannot be seen in advance, and merely loading it
// is harmless. So the ranks get environment variables that lead it to this agent when it is
// initialised: MPICH and Intel MPI connect to a PMI-1 port, and Open MPI fails to start and sends
// the reason to the PMIx server.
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
  // The rank whose MPICH or Intel MPI has connected. None if the caller is not of this job.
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
