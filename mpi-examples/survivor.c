/* Finds the largest eigenvalue of a matrix by power iteration, and goes on when ranks die.
 *
 *   mpirun --with-ft ulfm -n 4 ./survivor [VICTIM]
 *
 * Rank VICTIM, by default 1, kills itself part way through. Each rank holds the whole vector and
 * multiplies its share of the rows, so the survivors need only share the rows out again. */
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#ifndef MPIX_ERR_REVOKED /* MPICH has these calls in mpi.h. */
#include <mpi-ext.h>
#endif

enum { order = 24, step_count = 3000 };

/* The matrix has 2 on its diagonal and 1 beside it. Returns an MPI error code. */
static int multiply(MPI_Comm comm, const double* vector, double* product) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  double share[order] = {0};
  for (int row = rank; row < order; row += size)
    share[row] =
        2 * vector[row] + (row > 0 ? vector[row - 1] : 0) + (row + 1 < order ? vector[row + 1] : 0);
  return MPI_Allreduce(share, product, order, MPI_DOUBLE, MPI_SUM, comm);
}

/* A call may fail on some ranks and succeed on others, so they agree on whether it counts. If not,
 * `comm` is replaced by one of the ranks that are left. */
static int counts_for_all(MPI_Comm* comm, int error) {
  if (error != MPI_SUCCESS) MPIX_Comm_revoke(*comm);
  int has_worked = error == MPI_SUCCESS;
  if (MPIX_Comm_agree(*comm, &has_worked) == MPI_SUCCESS && has_worked) return 1;
  MPI_Comm survivors = MPI_COMM_NULL;
  MPIX_Comm_shrink(*comm, &survivors);
  if (*comm != MPI_COMM_WORLD) MPI_Comm_free(comm);
  *comm = survivors;
  return 0;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const long victim = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
  int first_rank = 0;
  MPI_Comm_rank(comm, &first_rank);

  double vector[order];
  for (int row = 0; row < order; ++row) vector[row] = 1;
  double eigenvalue = 0;
  for (int step = 0; step < step_count;) {
    if (first_rank == victim && step == step_count / 3) raise(SIGKILL);
    double product[order];
    if (!counts_for_all(&comm, multiply(comm, vector, product))) continue;
    double square = 0;
    for (int row = 0; row < order; ++row) square += product[row] * product[row];
    eigenvalue = sqrt(square);
    for (int row = 0; row < order; ++row) vector[row] = product[row] / eigenvalue;
    ++step;
  }

  const int is_right = fabs(eigenvalue - (2 + 2 * cos(acos(-1) / (order + 1)))) < 1e-9;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  if (rank == 0)
    printf("eigenvalue %.9f on %d ranks: %s\n", eigenvalue, size, is_right ? "correct" : "WRONG");
  MPI_Finalize();
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
