// A claim is made three times over. A mark in the environment reaches a child that outlives its
// parent. A child that was given a copy of the environment from before MPI_Init, as Python's
// os.environ is, finds a socket named after its parent; or, if it has been orphaned, one named
// after the rank alone. All name the launch, so that a launcher run by a rank starts afresh.
#include "bootstrap/rank_claim.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

namespace troupe {
namespace {

constexpr const char* mark = "_TROUPE_CLAIMED_RANK";
constexpr pid_t anyone = 0;

std::string name_of_launch() {
  std::string values;
  for (const char* name : {"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI2", "PMI_FD", "PMI_RANK",
                           "PMI_SIZE", "SLURM_JOB_ID", "SLURM_STEP_ID"}) {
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

bool is_rank_claimed_by_anyone() { return static_cast<bool>(socket_of(anyone, connect)); }

bool is_rank_claimed_by_ancestor() {
  if (environment_value(mark) == name_of_launch()) return true;
  for (pid_t ancestor = getppid(); ancestor > 0; ancestor = parent_of(ancestor)) {
    if (socket_of(ancestor, connect)) return true;
  }
  return false;
}

std::array<Descriptor, 2> claim_rank() {
  std::array claim{socket_of(getpid(), bind), socket_of(anyone, bind)};
  // Without these, a child that uses another MPI is a world of one too.
  for (const char* name : {"PMIX_NAMESPACE", "PMI_FD"}) unsetenv(name);
  setenv(mark, name_of_launch().c_str(), 1);
  return claim;
}

}  // namespace troupe
