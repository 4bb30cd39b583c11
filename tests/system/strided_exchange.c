/* Two ranks swap 72 MiB of strided data, both at once, and check it. Each then prints how far its
   peak memory has grown in MiB, and how many pages a repeated swap faults in. */
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

enum { count = 9 << 20 };
static long sent[count][2];
static long received[count][2];

static struct rusage usage(void) {
  struct rusage now;
  getrusage(RUSAGE_SELF, &now);
  return now;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Datatype column;
  MPI_Type_vector(count, 1, 2, MPI_LONG, &column);
  MPI_Type_commit(&column);
  for (long row = 0; row < count; ++row) sent[row][0] = received[row][0] = 2 * row + rank;
  const long peak_before = usage().ru_maxrss;

  long faults_before = 0;
  for (int turn = 0; turn < 2; ++turn) {
    faults_before = usage().ru_minflt;
    MPI_Sendrecv(sent, 1, column, 1 - rank, 0, received, 1, column, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }
  for (long row = 0; row < count; ++row) {
    if (received[row][0] != 2 * row + 1 - rank || received[row][1] != 0)
      MPI_Abort(MPI_COMM_WORLD, 1);
  }
  printf("%ld %ld\n", (usage().ru_maxrss - peak_before) >> 10, usage().ru_minflt - faults_before);
  MPI_Type_free(&column);
  MPI_Finalize();
  return 0;
}
