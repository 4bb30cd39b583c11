/* Counts the primes below a million, of which there are 78,498, with one-sided communication.
 *
 * Each rank begins with an equal run of ranges, and a counter in a window that says which is next.
 * Later ranges take longer, so a rank that has finished its own goes on to its neighbours'. It
 * takes one with a single atomic operation, in which their owner has no part.
 */
#include <mpi.h>
#include <stdio.h>

enum { range = 5000, range_count = 200, expected = 78498 };

static int count_primes(int first) {
  int count = 0;
  for (int number = first < 2 ? 2 : first; number < first + range; ++number) {
    int divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    count += divisor * divisor > number;
  }
  return count;
}

static int take_next(int owner, MPI_Win counters) {
  const int one = 1;
  int taken = 0;
  MPI_Fetch_and_op(&one, &taken, MPI_INT, owner, 0, MPI_SUM, counters);
  MPI_Win_flush(owner, counters);
  return taken;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  int* counter = NULL;
  MPI_Win counters = MPI_WIN_NULL;
  MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, (void*)&counter,
                   &counters);
  *counter = rank * range_count / size;
  MPI_Win_fence(MPI_MODE_NOSUCCEED, counters);

  struct {
    int primes;
    int stolen;
  } counts = {0, 0};
  MPI_Win_lock_all(0, counters);
  for (int distance = 0; distance < size; ++distance) {
    const int owner = (rank + distance) % size;
    const int end = (owner + 1) * range_count / size;
    for (int next = take_next(owner, counters); next < end; next = take_next(owner, counters)) {
      counts.primes += count_primes(next * range);
      counts.stolen += owner != rank;
    }
  }
  MPI_Win_unlock_all(counters);
  MPI_Win_free(&counters);

  MPI_Allreduce(MPI_IN_PLACE, &counts, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("%d primes, with %d of %d ranges stolen: %s\n", counts.primes, counts.stolen,
           range_count, counts.primes == expected ? "correct" : "WRONG");
  }
  MPI_Finalize();
  return counts.primes == expected ? 0 : 1;
}
