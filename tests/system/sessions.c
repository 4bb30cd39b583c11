// Usage: sessions LATE_RANK FILE. The late rank starts MPI only once another has made the file,
// which it does when it has done all that involves only itself and the other early ranks.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int count_members(MPI_Group group) {
  MPI_Comm comm;
  int sum = 1;
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
  usleep(300000);  // Long enough for the ranks to begin to watch each other.
  MPI_Barrier(comm);
  MPI_Comm_free(&comm);
  return sum;
}

int main(int count, char** words) {
  const int rank =
      (int)strtol(getenv("PMIX_RANK") ? getenv("PMIX_RANK") : getenv("PMI_RANK"), NULL, 10);
  const int late = (int)strtol(words[1], NULL, 10);
  const char* option = count > 3 ? words[3] : "";
  const int uses_init = rank == late && strcmp(option, "init") == 0;
  while (rank == late && access(words[2], F_OK) != 0) usleep(10000);
  if (uses_init) MPI_Init(NULL, NULL);

  MPI_Session session;
  MPI_Group world, self, early;
  MPI_Info info;
  int sets = 0, size = 0;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Session_finalize(&session);
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
  MPI_Session_get_pset_info(session, "mpi://WORLD", &info);
  MPI_Info_free(&info);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
  MPI_Group_from_session_pset(session, "mpi://SELF", &self);
  MPI_Group_excl(world, 1, &late, &early);
  MPI_Group_size(early, &size);

  if (strcmp(option, "groups") != 0 && count_members(self) != 1) abort();
  const int is_local = strcmp(option, "groups") == 0 || strcmp(option, "self") == 0;
  if (rank != late && !is_local && count_members(early) != size) abort();
  if (rank != late) close(open(words[2], O_CREAT | O_WRONLY, 0600));
  printf("%d\n", count_members(world));
  MPI_Session_finalize(&session);
  if (uses_init) MPI_Finalize();
  return sets != 2;
}
