// A launcher names a rank in the environment, and a wrapper script or a debugger passes that on. So
// does a rank that starts another MPI program, which must not take itself for that rank.
#pragma once

#include <array>

#include "base/system.h"
#include "bootstrap/launcher_request.h"

namespace troupe {

bool is_rank_claimed_by_ancestor();
// PMI-1's variables do not name the job, so with those the claimant may be another job's rank.
bool is_rank_claimed_by_anyone();
// For a process that has a job's size in its environment, but no way to its launcher.
bool is_local_place_claimed_by_ancestor();

// Those that `claim_rank` changes. It sets the first. It removes the rest, so that a child which
// uses another MPI is a world of one too.
inline constexpr std::array claim_variables{
    "_TROUPE_CLAIMED_RANK",           "PMIX_NAMESPACE", "PMI_FD",       "PMI_PORT", "PMI_ID",
    "OMPI_MCA_orte_local_daemon_uri", "OMPI_MCA_op",    parent_variable};

// Takes the rank, for as long as the descriptors are open. It removes the launcher's variables, so
// the launcher's client must have read them.
std::array<Descriptor, 3> claim_rank();

}  // namespace troupe
