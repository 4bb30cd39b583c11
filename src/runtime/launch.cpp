#include "runtime/launch.h"

#include <link.h>

#include "base/error.h"
#include "base/text.h"
#include "bootstrap/pmi_client.h"
#include "bootstrap/rank_claim.h"
#include "pmix/client.h"

namespace troupe {
namespace {

// Run as worlds of one, such tasks would each do all of the work, and give no sign of it.
void refuse_if_one_of_several(const char* count_name, std::string_view advice) {
  const int count = to_whole_number(environment_value(count_name)).value_or(1);
  if (count <= 1) return;
  fail(ErrorClass::other,
       "this is one of {} tasks ({}), which have no way to find each other; {}. To run them as "
       "separate programs, unset {}",
       count, count_name, advice, count_name);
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
    return launcher;
  }
  refuse_if_one_of_several("PMI_SIZE", "have any wrapper keep the descriptor PMI_FD open");
  refuse_if_one_of_several("MPI_LOCALNRANKS", "run mpiexec without -pmi-port");
  refuse_if_one_of_several("OMPI_COMM_WORLD_SIZE", "have any wrapper pass on the PMIX_ variables");
  refuse_if_one_of_several("SLURM_STEP_NUM_TASKS", "give srun --mpi=pmix, or --mpi=pmi2");
  return std::make_unique<Alone>();
}

}  // namespace troupe
