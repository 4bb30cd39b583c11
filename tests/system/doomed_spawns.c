/* Spawns again and again while processes die: doomed_spawns SEED ROUNDS LONGEST [PARENT]
 *
 * In each round a child dies at a random time, up to LONGEST microseconds after it has started. If
 * PARENT is given, that rank of the parents dies instead, once. Rank 0 prints how each round ended.
 */
#include <mpi-ext.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { child_count = 2 };

static void die_after(long microseconds) {
  const struct timeval delay = {microseconds / 1000000, microseconds % 1000000};
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = delay}, NULL);
}

/* Returns an error code. A sum that arrives must be right. */
static int meet(MPI_Comm other, int is_child) {
  MPI_Comm all = MPI_COMM_NULL;
  int code = MPI_Intercomm_merge(other, is_child, &all);
  for (int turn = 1; turn <= 50 && code == MPI_SUCCESS; ++turn) {
    int sum = turn;
    int size = 0;
    MPI_Comm_size(all, &size);
    code = MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, all);
    if (code == MPI_SUCCESS && sum != turn * size) MPI_Abort(MPI_COMM_WORLD, 98);
  }
  if (all != MPI_COMM_NULL) MPI_Comm_free(&all);
  MPI_Comm_disconnect(&other);
  return code;
}

static int run_child(char** argv) {
  const char* rank = getenv("PMIX_RANK");
  if (rank != NULL && *rank == *argv[1]) die_after(strtol(argv[2], NULL, 10));
  MPI_Comm parents = MPI_COMM_NULL;
  MPI_Init(NULL, NULL);
  MPI_Comm_get_parent(&parents);
  meet(parents, 1);
  return MPI_Finalize();
}

int main(int argc, char** argv) {
  if (argc == 3) return run_child(argv);
  unsigned seed = (unsigned)strtol(argv[1], NULL, 10);
  const long longest = strtol(argv[3], NULL, 10);
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Info info = MPI_INFO_NULL;
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm, &rank);
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_initial_errhandler", "mpi_errors_return");
  MPI_Barrier(comm);
  if (argc > 4 && rank == strtol(argv[4], NULL, 10)) die_after(1 + rand_r(&seed) % longest);

  for (long round = strtol(argv[2], NULL, 10); round > 0; --round) {
    char victim[] = {(char)(argc > 4 ? '-' : '0' + rand_r(&seed) % child_count), '\0'};
    char delay[32];
    snprintf(delay, sizeof delay, "%ld", 1 + rand_r(&seed) % longest);
    MPI_Comm children = MPI_COMM_NULL;
    int code = MPI_Comm_spawn(argv[0], (char*[]){victim, delay, NULL}, child_count, info, 0, comm,
                              &children, MPI_ERRCODES_IGNORE);
    if (code == MPI_SUCCESS) code = meet(children, 0);
    MPI_Error_class(code, &code);
    MPI_Comm next = MPI_COMM_NULL;
    MPIX_Comm_shrink(comm, &next);
    if (comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    comm = next;
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) puts(code == MPI_SUCCESS ? "whole" : code == MPI_ERR_SPAWN ? "refused" : "lost");
  }
  return MPI_Finalize();
}
