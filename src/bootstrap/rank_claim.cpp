// A claim is made three times over. A mark in the environment reaches a child that outlives its
// parent. A child that was given a copy of the environment from before MPI_Init, as Python's
// os.environ is, finds a socket named after its parent; or, if it has been orphaned, one named
// after the rank alone. All name the launch, so that a launcher run by a rank starts afresh.
//
// A child whose environment was cleared of the launcher's addresses may still have the job's size.
// It finds a third socket, named after its parent and the parent's place on the host.
#include "bootstrap/rank_claim.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

namespace troupe {
namespace {

constexpr const char* mark = claim_variables.front();
constexpr pid_t anyone = 0;

std::string digest_of(std::initializer_list<const char*> names) {
  std::string values;
  for (const char* name : names) values += fmt::format("{},", environment_value(name));
  return fmt::format("{:016x}", std::hash<std::string>()(values));
}

// Without PMI_FD, PMI_RANK and PMI_SIZE are only there for scripts, and a child may lack them.
std::string name_of_launch() {
  const std::string name = digest_of(
      {"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI2", "SLURM_JOB_ID", "SLURM_STEP_ID"});
  return environment_value("PMI_FD").empty() ? name
                                             : name + digest_of({"PMI_FD", "PMI_RANK", "PMI_SIZE"});
}

std::string name_of_local_place() { return digest_of({"MPI_LOCALRANKID", "MPI_LOCALNRANKS"}); }

// Calls `bind` or `connect` on a new socket, and returns it if that works.
Descriptor socket_of(const std::string& claimed, pid_t claimant, decltype(connect) call) {
  Descriptor claim(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const std::string name = fmt::format("troupe-rank-{}-{}", claimed, claimant);
  return at_abstract_address(name, call, claim) == 0 ? std::move(claim) : Descriptor();
}

bool has_ancestor_claimed(const std::string& claimed) {
  for (pid_t ancestor = getppid(); ancestor > 0; ancestor = parent_of(ancestor)) {
    if (socket_of(claimed, ancestor, connect)) return true;
  }
  return false;
}

}  // namespace

bool is_rank_claimed_by_anyone() {
  return static_cast<bool>(socket_of(name_of_launch(), anyone, connect));
}

bool is_rank_claimed_by_ancestor() {
  return environment_value(mark) == name_of_launch() || has_ancestor_claimed(name_of_launch());
}

bool is_local_place_claimed_by_ancestor() {
  return !environment_value("MPI_LOCALRANKID").empty() &&
         has_ancestor_claimed(name_of_local_place());
}

std::array<Descriptor, 3> claim_rank() {
  std::array claim{socket_of(name_of_launch(), getpid(), bind),
                   socket_of(name_of_launch(), anyone, bind),
                   socket_of(name_of_local_place(), getpid(), bind)};
  for (const char* name : claim_variables) unsetenv(name);
  setenv(mark, name_of_launch().c_str(), 1);
  return claim;
}

}  // namespace troupe
