/* Two ranks talk across an outage. Rank 0 says "ready", and reads a line when the outage has begun.
   The argument says what they are doing then: "first" connecting, "idle", or "transfer". */
#include <mpi.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { count = 1 << 20 };
static int values[count];

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(argv[1], "first") != 0) {
    /* Long enough for the ranks to begin watching each other. */
    for (const double end = MPI_Wtime() + 0.5; values[0] == 0; poll(NULL, 0, 10)) {
      values[0] = MPI_Wtime() > end;
      MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
  }
  if (rank == 0) {
    puts("ready");
    fflush(stdout);
  }
  struct pollfd input = {.fd = 0, .events = POLLIN};
  if (rank == 0 && strcmp(argv[1], "transfer") != 0) poll(&input, 1, -1);
  long wrong = 0;
  for (int is_last = 0, round = 0; !is_last; ++round) {
    is_last = rank == 0 && poll(&input, 1, 0) > 0;
    for (int index = 0; index < count; index += 64) values[index] = rank == 0 ? index + round : 0;
    MPI_Bcast(values, count, MPI_INT, 0, MPI_COMM_WORLD);
    for (int index = 0; index < count; index += 64) wrong += values[index] != index + round;
    MPI_Bcast(&is_last, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  printf("%ld wrong\n", wrong);
  return MPI_Finalize();
}
