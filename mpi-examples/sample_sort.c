/* Sorts numbers that are spread over the ranks.
 *
 * Ranks sort their own, agree on splitters from evenly spaced samples, and send each number to the
 * rank whose range it falls in. The check is that order holds across ranks and nothing is lost.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { count = 100000 }; /* For each rank. */

static int compare(const void* left, const void* right) {
  return (*(const int*)left > *(const int*)right) - (*(const int*)left < *(const int*)right);
}

static int* new_ints(int length) {
  int* values = calloc((size_t)length + 1, sizeof(int));
  if (values == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
  return values;
}

/* Returns where each block starts, followed by the total. */
static int* starts_of(const int* counts, int size) {
  int* starts = new_ints(size);
  for (int rank = 0; rank < size; ++rank) starts[rank + 1] = starts[rank] + counts[rank];
  return starts;
}

static long long global_sum(const int* values, int length) {
  long long sum = 0;
  for (int index = 0; index < length; ++index) sum += values[index];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  static int numbers[count];
  srand((unsigned)rank + 1);
  for (int index = 0; index < count; ++index) numbers[index] = rand();
  qsort(numbers, count, sizeof(int), compare);

  /* A datatype picks the samples out, so they need no copying. */
  MPI_Datatype spaced;
  MPI_Type_vector(size, 1, count / size, MPI_INT, &spaced);
  MPI_Type_commit(&spaced);
  int* samples = new_ints(size * size);
  MPI_Allgather(numbers, 1, spaced, samples, size, MPI_INT, MPI_COMM_WORLD);
  MPI_Type_free(&spaced);
  qsort(samples, (size_t)size * (size_t)size, sizeof(int), compare);

  int* leaving = new_ints(size);
  for (int index = 0, owner = 0; index < count; ++index) {
    while (owner + 1 < size && numbers[index] >= samples[(owner + 1) * size]) ++owner;
    ++leaving[owner];
  }
  int* arriving = new_ints(size);
  MPI_Alltoall(leaving, 1, MPI_INT, arriving, 1, MPI_INT, MPI_COMM_WORLD);
  int* leaving_starts = starts_of(leaving, size);
  int* arriving_starts = starts_of(arriving, size);
  const int length = arriving_starts[size];
  int* sorted = new_ints(length);
  MPI_Alltoallv(numbers, leaving, leaving_starts, MPI_INT, sorted, arriving, arriving_starts,
                MPI_INT, MPI_COMM_WORLD);
  qsort(sorted, (size_t)length, sizeof(int), compare);

  int largest_before = 0;
  MPI_Exscan(&sorted[length > 0 ? length - 1 : 0], &largest_before, 1, MPI_INT, MPI_MAX,
             MPI_COMM_WORLD);
  int is_right = global_sum(numbers, count) == global_sum(sorted, length);
  is_right &= rank == 0 || length == 0 || largest_before <= sorted[0];
  MPI_Allreduce(MPI_IN_PLACE, &is_right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  if (rank == 0)
    printf("sorted %d numbers on %d ranks: %s\n", size * count, size,
           is_right ? "correct" : "WRONG");

  int* const arrays[] = {samples, leaving, arriving, leaving_starts, arriving_starts, sorted};
  for (size_t index = 0; index < sizeof arrays / sizeof *arrays; ++index) free(arrays[index]);
  MPI_Finalize();
  return is_right ? 0 : 1;
}
