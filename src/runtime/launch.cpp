#include "runtime/launch.h"

#include <fmt/format.h>
#include <link.h>

#include <array>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "bootstrap/pmi_client.h"
#include "bootstrap/rank_claim.h"
#include "pmix/client.h"
#include "runtime/interpreter.h"
#include "runtime/other_mpi.h"

namespace troupe {
namespace {

// A variable in which a launcher counts its tasks, and what to do if only that has arrived.
struct TaskCount {
  const char* name;
  const char* advice;
};

// Troupe's own launcher sets the first three, and speaks PMIx.
constexpr std::array task_counts{
    TaskCount{"OMPI_COMM_WORLD_SIZE", "have any wrapper pass on the PMIX_ variables"},
    TaskCount{"PMI_SIZE", "have any wrapper keep the descriptor PMI_FD open"},
    TaskCount{"MPI_LOCALNRANKS", "run mpiexec without -pmi-port"},
    TaskCount{"SLURM_STEP_NUM_TASKS", "give srun --mpi=pmix, or --mpi=pmi2"}};

int count_in(const char* name) { return to_whole_number(environment_value(name)).value_or(1); }

// Run as worlds of one, such tasks would each do all of the work, and give no sign of it.
void refuse_if_one_of_several() {
  std::vector<const char*> names;
  const char* advice = nullptr;
  for (const TaskCount& each : task_counts) {
    if (count_in(each.name) <= 1) continue;
    if (names.empty()) advice = each.advice;
    names.push_back(each.name);
  }
  if (names.empty() || is_local_place_claimed_by_ancestor()) return;
  fail(ErrorClass::other,
       "this is one of {} tasks ({}), which have no way to find each other; {}. To run them as "
       "separate programs, unset {}",
       count_in(names.front()), names.front(), advice, fmt::join(names, ", "));
}

}  // namespace

void refuse_open_mpi() {
  const auto is_open_mpi = [](dl_phdr_info* library, std::size_t /*size*/, void* /*unused*/) {
    return std::string_view(library->dlpi_name).ends_with("/libmpi.so.40") ? 1 : 0;
  };
  if (dl_iterate_phdr(is_open_mpi, nullptr) == 0) return;
  fail(ErrorClass::other,
       "a library of this program was built for Open MPI (libmpi.so.40), whose binary interface "
       "Troupe does not have; build it again with Troupe's mpicc or mpifort, or use a build for "
       "MPICH");
}

std::unique_ptr<Bootstrap> join_launched_job() {
  if (is_rank_claimed_by_ancestor()) return std::make_unique<Alone>();

  // PMI-1 comes first: its open socket is proof of a launcher, whereas PMIx's variables may have
  // been meant for the launcher's own daemon.
  std::unique_ptr<Bootstrap> launcher = pmi::connect_to_launcher();
  if (!launcher && is_rank_claimed_by_anyone()) return std::make_unique<Alone>();
  if (!launcher) launcher = pmix::connect_to_launcher();
  if (launcher) {
    static const auto claim = claim_rank();
    interpreter::update_environment(claim_variables);
    if (launcher->size() > 1) refuse_other_running_mpi_at_exit();
    return launcher;
  }
  refuse_if_one_of_several();
  return std::make_unique<Alone>();
}

}  // namespace troupe
