// The last rank makes a synchronous send to rank 1, which has long been in MPI_Finalize.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
  static int value;
  int rank, size;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 1) {
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
  } else if (rank == size - 1) {
    usleep(700000);
    MPI_Ssend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    puts("sent");
  }
  return MPI_Finalize();
}
