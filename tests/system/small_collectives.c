/* A few collectives on two ranks, for TROUPE_EXPLAIN to describe. */
#include <mpi.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int ones[] = {1, 1};
  const int places[] = {0, 1};
  int result[2];
  for (int turn = 0; turn < 40; ++turn) { /* The first calls come before there is an area. */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(ones, result, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
  MPI_Scan(ones, result, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Gatherv(ones, 1, MPI_INT, result, ones, places, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Alltoallv(ones, ones, places, MPI_INT, result, ones, places, MPI_INT, MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
