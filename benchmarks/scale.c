/* Starts MPI, makes one allreduce and ends. With an argument, rank 0 first prints the most private
 * and the most shared memory that any rank has resident, in KiB. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { private_pages, shared_pages, kinds };

static void read_resident_kib(long kib[kinds]) {
  FILE* file = fopen("/proc/self/smaps_rollup", "r");
  if (file == NULL) {
    perror("scale: /proc/self/smaps_rollup");
    MPI_Abort(MPI_COMM_WORLD, 1);
    return;
  }
  for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
    const long amount = strtol(line + strcspn(line, " "), NULL, 10);
    if (strstr(line, "Private_") == line) kib[private_pages] += amount;
    if (strstr(line, "Shared_") == line) kib[shared_pages] += amount;
  }
  fclose(file);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int count = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (argc > 1) {
    long own[kinds] = {0};
    long most[kinds] = {0};
    read_resident_kib(own);
    MPI_Reduce(own, most, kinds, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%d %ld %ld\n", count, most[private_pages], most[shared_pages]);
  }
  MPI_Finalize();
  return 0;
}
