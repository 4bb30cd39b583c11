/* Times a spawn of 4 processes, until the first barrier with them has ended. Prints the library's
 * version, and then a line of microseconds for each of a few spawns. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { child_count = 4, spawn_count = 3, microseconds_to_exit = 300000 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  if (other != MPI_COMM_NULL) {
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
  }
  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(version, &length);
  printf("%.*s\n", (int)strcspn(version, "\n"), version);
  for (int turn = 0; turn < spawn_count; ++turn) {
    const double start = MPI_Wtime();
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, child_count, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    printf("spawn-4 0 fresh %.0f 0 0\n", 1e6 * (MPI_Wtime() - start));
    MPI_Comm_disconnect(&other);
    usleep(microseconds_to_exit); /* Or these children would take time from the next. */
  }
  return MPI_Finalize();
}
