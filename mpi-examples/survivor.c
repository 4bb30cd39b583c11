/* Finds the largest eigenvalue of a matrix by power iteration, and replaces the ranks that die.
 *
 *   mpirun --with-ft ulfm -n 4 ./survivor [VICTIM]
 *
 * Rank VICTIM, by default 1, kills itself part way through. The others shrink their communicator,
 * spawn a replacement, and hand it the state. Each rank holds the whole vector and multiplies its
 * share of the rows, so any survivor has all that is needed. */
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#ifndef MPIX_ERR_REVOKED /* MPICH has these calls in mpi.h. */
#include <mpi-ext.h>
#endif

enum { order = 24, step_count = 3000, most_spawns_a_loss = 3 };

struct State {
  int full_size;
  int step;
  double eigenvalue;
  double vector[order];
};

static int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

/* The matrix has 2 on its diagonal and 1 beside it. Returns an MPI error code. */
static int multiply(MPI_Comm comm, const double* vector, double* product) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  double share[order] = {0};
  for (int row = rank; row < order; row += size_of(comm))
    share[row] =
        2 * vector[row] + (row > 0 ? vector[row - 1] : 0) + (row + 1 < order ? vector[row + 1] : 0);
  return MPI_Allreduce(share, product, order, MPI_DOUBLE, MPI_SUM, comm);
}

static void replace(MPI_Comm* comm, MPI_Comm next) {
  if (*comm != MPI_COMM_WORLD) MPI_Comm_free(comm);
  *comm = next;
}

/* A call may fail on some ranks and succeed on others, so they agree on whether it counts. If not,
 * `comm` is replaced by one of the ranks that are left. */
static int counts_for_all(MPI_Comm* comm, int error) {
  if (error != MPI_SUCCESS) MPIX_Comm_revoke(*comm);
  int has_worked = error == MPI_SUCCESS;
  if (MPIX_Comm_agree(*comm, &has_worked) == MPI_SUCCESS && has_worked) return 1;
  MPI_Comm survivors = MPI_COMM_NULL;
  MPIX_Comm_shrink(*comm, &survivors);
  replace(comm, survivors);
  return 0;
}

/* Survivors and their replacements both call this, and a survivor sends the state. All return the
 * same: a communicator of both groups, or MPI_COMM_NULL if another rank has died meanwhile. */
static MPI_Comm merge(MPI_Comm other, int is_replacement, struct State* state) {
  MPI_Comm all = MPI_COMM_NULL;
  int has_worked = MPI_Intercomm_merge(other, is_replacement, &all) == MPI_SUCCESS &&
                   MPI_Bcast(state, sizeof *state, MPI_BYTE, 0, all) == MPI_SUCCESS;
  /* On an intercommunicator each group hears the other's flags, so it takes two rounds. */
  for (int round = 0; round < 2; ++round) {
    int theirs = has_worked;
    has_worked &= MPIX_Comm_agree(other, &theirs) == MPI_SUCCESS && theirs;
  }
  MPI_Comm_free(&other);
  if (!has_worked && all != MPI_COMM_NULL) MPI_Comm_free(&all);
  return all;
}

static void return_to_full_size(MPI_Comm* comm, char* program, struct State* state) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "mpi_initial_errhandler", "mpi_errors_return");
  for (int tries = 0; size_of(*comm) < state->full_size && tries < most_spawns_a_loss; ++tries) {
    MPI_Comm children = MPI_COMM_NULL;
    MPI_Comm next = MPI_COMM_NULL;
    if (MPI_Comm_spawn(program, MPI_ARGV_NULL, state->full_size - size_of(*comm), info, 0, *comm,
                       &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS)
      next = merge(children, 0, state);
    if (next == MPI_COMM_NULL) MPIX_Comm_shrink(*comm, &next);
    replace(comm, next);
  }
  MPI_Info_free(&info);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Comm parent = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_get_parent(&parent);
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  const int is_victim =
      parent == MPI_COMM_NULL && rank == (argc > 1 ? strtol(argv[1], NULL, 10) : 1);

  struct State state = {.full_size = size_of(comm)};
  for (int row = 0; row < order; ++row) state.vector[row] = 1;
  if (parent != MPI_COMM_NULL) comm = merge(parent, 1, &state);
  if (comm == MPI_COMM_NULL) return MPI_Finalize();

  while (state.step < step_count) {
    if (is_victim && state.step == step_count / 3) raise(SIGKILL);
    double product[order];
    if (!counts_for_all(&comm, multiply(comm, state.vector, product))) {
      return_to_full_size(&comm, argv[0], &state);
      continue;
    }
    double square = 0;
    for (int row = 0; row < order; ++row) square += product[row] * product[row];
    state.eigenvalue = sqrt(square);
    for (int row = 0; row < order; ++row) state.vector[row] = product[row] / state.eigenvalue;
    ++state.step;
  }

  const int is_right = fabs(state.eigenvalue - (2 + 2 * cos(acos(-1) / (order + 1)))) < 1e-9;
  MPI_Comm_rank(comm, &rank);
  if (rank == 0) {
    printf("eigenvalue %.9f on %d ranks: %s\n", state.eigenvalue, size_of(comm),
           is_right ? "correct" : "WRONG");
  }
  MPI_Finalize();
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
