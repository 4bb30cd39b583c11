/* Counts the primes below a million, of which there are 78,498.
 *
 * Rank 0 hands out ranges. Later ones take longer, so each worker asks for another when it is free,
 * and the load balances itself.
 */
#include <mpi.h>
#include <stdio.h>

enum { limit = 1000000, range = 10000, expected = 78498 };
enum { result_tag, work_tag, stop_tag };

static int count_primes(int first) {
  int count = 0;
  for (int number = first < 2 ? 2 : first; number < first + range; ++number) {
    int divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    count += divisor * divisor > number;
  }
  return count;
}

/* Each result, beginning with an empty one, asks for more. */
static void work(void) {
  for (int first = 0, count = 0;; count = count_primes(first)) {
    MPI_Status status;
    MPI_Sendrecv(&count, 1, MPI_INT, 0, result_tag, &first, 1, MPI_INT, 0, MPI_ANY_TAG,
                 MPI_COMM_WORLD, &status);
    if (status.MPI_TAG == stop_tag) return;
  }
}

static int manage(int workers) {
  int total = 0;
  int first = 0;
  for (; workers > 0; first += range) {
    int count = 0;
    MPI_Status status;
    MPI_Recv(&count, 1, MPI_INT, MPI_ANY_SOURCE, result_tag, MPI_COMM_WORLD, &status);
    total += count;
    MPI_Send(&first, 1, MPI_INT, status.MPI_SOURCE, first < limit ? work_tag : stop_tag,
             MPI_COMM_WORLD);
    if (first >= limit) --workers;
  }
  for (; first < limit; first += range)
    total += count_primes(first); /* If there were no workers. */
  return total;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  int is_right = 1;
  if (rank == 0) {
    const int total = manage(size - 1);
    is_right = total == expected;
    printf("%d primes, found by %d workers: %s\n", total, size - 1, is_right ? "correct" : "WRONG");
  } else {
    work();
  }
  MPI_Finalize();
  return is_right ? 0 : 1;
}
