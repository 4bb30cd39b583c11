// A claim is made twice over. A mark in the environment reaches a child that outlives its parent.
// A socket named after the parent is found by a child that was given a copy of the environment from
// before MPI_Init, as Python's os.environ is. Both name the launch, so that a launcher run by a
// rank starts afresh.
#include "bootstrap/rank_claim.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

namespace troupe {
namespace {

constexpr const char* mark = "_TROUPE_CLAIMED_RANK";

std::string name_of_launch() {
  std::string values;
  for (const char* name : {"PMIX_NAMESPACE", "PMIX_RANK", "PMI_FD", "PMI_RANK", "PMI_SIZE",
                           "SLURM_JOB_ID", "SLURM_STEP_ID"}) {
    values += fmt::format("{},", environment_value(name));
  }
  return fmt::format("{:016x}", std::hash<std::string>()(values));
}

// Calls `bind` or `connect` on a new socket, and returns it if that works.
Descriptor socket_of(pid_t claimant, decltype(connect) call) {
  Descriptor claim(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const std::string name = fmt::format("troupe-rank-{}-{}", name_of_launch(), claimant);
  return at_abstract_address(name, call, claim) == 0 ? std::move(claim) : Descriptor();
}

}  // namespace

bool is_rank_claimed() {
  if (environment_value(mark) == name_of_launch()) return true;
  for (pid_t ancestor = getppid(); ancestor > 0; ancestor = parent_of(ancestor)) {
    if (socket_of(ancestor, connect)) return true;
  }
  return false;
}

Descriptor claim_rank() {
  Descriptor claim = socket_of(getpid(), bind);
  // Without these, a child that uses another MPI is a world of one too.
  for (const char* name : {"PMIX_NAMESPACE", "PMI_FD"}) unsetenv(name);
  setenv(mark, name_of_launch().c_str(), 1);
  return claim;
}

}  // namespace troupe
