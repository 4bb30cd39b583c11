/* Solves the heat equation on a square plate, by explicit finite differences.
 *
 * Each rank owns a band of rows, and swaps its edge rows with its neighbours at every step. The
 * plate starts as one arch of a sine in each direction, which the scheme only ever scales, so the
 * exact answer is known and the result is checked against it.
 *
 *   mpicc heat.c -o heat -lm && mpirun -n 4 ./heat
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { points = 256, width = points + 2, steps = 2000 }; /* The border stays at zero. */
static const double rate = 0.25;
static const double angle = 3.14159265358979323846 / (points + 1);

typedef double Row[width];

static double at_start(int row, int column) { return sin(angle * row) * sin(angle * column); }

/* Rows 1 to `rows` are this rank's; 0 and rows + 1 are copies of its neighbours'. */
static void swap_edges(Row* plate, int rows, int above, int below) {
  MPI_Request requests[4];
  MPI_Irecv(plate[0], width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(plate[rows + 1], width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(plate[1], width, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(plate[rows], width, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void diffuse(Row* plate, Row* next, int rows) {
  for (int row = 1; row <= rows; ++row) {
    for (int column = 1; column <= points; ++column) {
      const double around = plate[row - 1][column] + plate[row + 1][column] +
                            plate[row][column - 1] + plate[row][column + 1];
      next[row][column] = plate[row][column] + rate * (around - 4 * plate[row][column]);
    }
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const int rows_before = points * rank / size;
  const int rows = points * (rank + 1) / size - rows_before;
  Row* plate = calloc((size_t)rows + 2, sizeof(Row));
  Row* next = calloc((size_t)rows + 2, sizeof(Row));
  if (rows == 0 || plate == NULL || next == NULL) {
    fprintf(stderr, "heat: needs at most %d ranks, and memory for its rows\n", points);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
  }
  for (int row = 1; row <= rows; ++row) {
    for (int column = 1; column <= points; ++column)
      plate[row][column] = at_start(rows_before + row, column);
  }

  const double began = MPI_Wtime();
  for (int step = 0; step < steps; ++step) {
    swap_edges(plate, rows, rank > 0 ? rank - 1 : MPI_PROC_NULL,
               rank + 1 < size ? rank + 1 : MPI_PROC_NULL);
    diffuse(plate, next, rows);
    Row* const old = plate;
    plate = next;
    next = old;
  }
  const double seconds = MPI_Wtime() - began;

  const double scale = pow(1 - 8 * rate * pow(sin(angle / 2), 2), steps);
  double sums[2] = {0, 0}; /* The heat, and the error. */
  for (int row = 1; row <= rows; ++row) {
    for (int column = 1; column <= points; ++column) {
      sums[0] += plate[row][column];
      sums[1] += fabs(plate[row][column] - scale * at_start(rows_before + row, column));
    }
  }
  MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  const int is_right = sums[1] < 1e-10 * sums[0];
  if (rank == 0) {
    printf("heat: %d x %d plate, %d steps on %d ranks in %.2f s\n", points, points, steps, size,
           seconds);
    printf("heat left %.6f, relative error %.1e: %s\n", sums[0], sums[1] / sums[0],
           is_right ? "correct" : "WRONG");
  }

  free(plate);
  free(next);
  MPI_Finalize();
  return is_right ? 0 : 1;
}
