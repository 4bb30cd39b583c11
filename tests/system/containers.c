/* Uses every way in which the ranks of a host reach each other, and prints its node's size. */
#include <mpi.h>
#include <poll.h>
#include <stdio.h>

enum { count = 1 << 18 };
static int values[count];

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int wrong = 0;
  for (int round = 0; round < 2; ++round) {
    for (int index = 0; index < count; ++index) values[index] = index;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int index = 0; index < count; ++index) wrong += values[index] != index * size;
    poll(NULL, 0, 250); /* The ranks begin to watch each other for deaths. */
  }

  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int node_size = 0;
  MPI_Comm_size(node, &node_size);
  int* own = NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(sizeof *own, sizeof *own, MPI_INFO_NULL, MPI_COMM_WORLD, (void*)&own, &window);
  *own = 0;
  MPI_Win_fence(0, window);
  const int one = 1;
  for (int rank = 0; rank < size; ++rank)
    MPI_Accumulate(&one, 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  printf("%d wrong on a node of %d\n", wrong + (*own != size), node_size);
  MPI_Win_free(&window);
  return MPI_Finalize();
}
