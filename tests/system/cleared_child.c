// Each rank runs this program again, with the environment from before MPI_Init but for the
// variables that begin with one of its arguments.
#include <mpi.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

int main(int count, char** words, char** environment) {
  static char* kept[4096];
  for (char** next = kept; *environment != NULL; ++environment) {
    int is_cleared = 0;
    for (int word = 1; word < count; ++word)
      is_cleared |= strncmp(*environment, words[word], strlen(words[word])) == 0;
    if (!is_cleared) *next++ = strdup(*environment);
  }

  MPI_Init(NULL, NULL);
  int size = 0, status = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (count == 1) {
    printf("child of size %d\n", size);
  } else {
    pid_t child = 0;
    posix_spawn(&child, words[0], NULL, NULL, (char*[]){words[0], NULL}, kept);
    waitpid(child, &status, 0);
  }
  MPI_Finalize();
  return status != 0;
}
