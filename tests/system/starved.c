/* Runs out of something in the middle of a job: starved NAME */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void* volatile last_block;

/* The allocator keeps small free blocks apart by size, so each of those sizes is asked for. */
static void use_up_memory(void) {
  for (size_t bytes = 1 << 20; bytes >= 8; bytes = bytes > 2048 ? bytes / 2 : bytes - 8) {
    while ((last_block = malloc(bytes)) != NULL) continue;
  }
}

/* The stack must not need to grow later. */
static void grow_stack(void) {
  volatile char room[1 << 18];
  for (size_t index = 0; index < sizeof room; ++index) room[index] = 0;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  grow_stack();
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0 && strcmp(argv[1], "descriptors") == 0) {
    while (dup(STDERR_FILENO) >= 0) continue;
  } else if (rank == 0 && strcmp(argv[1], "locked_memory") == 0) {
    if (mlockall(MCL_FUTURE) != 0) return 2;
    use_up_memory();
  } else if (rank == 0 && strcmp(argv[1], "memory") == 0) {
    use_up_memory();
  }
  /* If it called on rank 0, UCX's own thread would be the one to run out. */
  if (rank == 1 && strcmp(argv[1], "nothing") != 0) pause();
  int sum = 1;
  MPI_Bcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("%d\n", sum);
  return MPI_Finalize();
}
