/* Solves a tridiagonal system A x = b by conjugate gradients.
 *
 * Each rank owns a run of rows. Multiplying by A needs one value from each neighbour, and each dot
 * product is an allreduce. The right-hand side is made from a known solution, to check against.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>

enum { rows = 4096, most_iterations = 1000 }; /* For each rank. */
typedef double Vector[rows + 2];              /* With a copy of each neighbour's nearest value. */

static int above;
static int below;

static void multiply(Vector in, Vector out) {
  MPI_Sendrecv(&in[1], 1, MPI_DOUBLE, above, 0, &in[rows + 1], 1, MPI_DOUBLE, below, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&in[rows], 1, MPI_DOUBLE, below, 0, &in[0], 1, MPI_DOUBLE, above, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  for (int row = 1; row <= rows; ++row) out[row] = 2.01 * in[row] - in[row - 1] - in[row + 1];
}

static double dot(const Vector left, const Vector right) {
  double sum = 0;
  for (int row = 1; row <= rows; ++row) sum += left[row] * right[row];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

/* out = left + scale * right */
static void add_scaled(const Vector left, double scale, const Vector right, Vector out) {
  for (int row = 1; row <= rows; ++row) out[row] = left[row] + scale * right[row];
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;

  static Vector exact, solution, residual, direction, product;
  for (int row = 1; row <= rows; ++row) exact[row] = cos(0.01 * (rank * rows + row));
  multiply(exact, residual);
  add_scaled(residual, 0, residual, direction);

  double squared = dot(residual, residual);
  int iterations = 0;
  for (; squared > 1e-24 && iterations < most_iterations; ++iterations) {
    multiply(direction, product);
    const double step = squared / dot(direction, product);
    add_scaled(solution, step, direction, solution);
    add_scaled(residual, -step, product, residual);
    const double before = squared;
    squared = dot(residual, residual);
    add_scaled(residual, squared / before, direction, direction);
  }

  add_scaled(solution, -1, exact, residual);
  const double error = sqrt(dot(residual, residual));
  const int is_right = error < 1e-8;
  if (rank == 0)
    printf("%d unknowns, %d iterations, error %.1e: %s\n", size * rows, iterations, error,
           is_right ? "correct" : "WRONG");
  MPI_Finalize();
  return is_right ? 0 : 1;
}
