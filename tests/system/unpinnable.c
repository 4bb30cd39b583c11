/* Sends between two ranks from and into memory that verbs cannot pin. Run it with a memlock limit
   of 160 MiB, which leaves transfers 8 MiB. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { page = 4096 };
static int rank;
static long wrong;

static char* map(size_t bytes, int is_file) {
  FILE* file = is_file ? tmpfile() : NULL;
  if (file != NULL && ftruncate(fileno(file), (off_t)bytes) != 0) exit(1);
  return mmap(NULL, bytes, PROT_READ | PROT_WRITE, file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
              file ? fileno(file) : -1, 0);
}

/* The sender makes `read_only_bytes` in the middle of its buffer read-only. */
static void pass(size_t bytes, int is_file, size_t read_only_bytes, int is_synchronous) {
  char* data = map(bytes, is_file);
  if (rank == 0) {
    for (size_t at = 0; at < bytes; at += 1000) data[at] = (char)(at % 127 + 1);
    mprotect(data + (bytes - read_only_bytes) / 2 / page * page, read_only_bytes, PROT_READ);
    (is_synchronous ? MPI_Ssend : MPI_Send)(data, (int)bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(data, (int)bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t at = 0; at < bytes; at += 1000) wrong += data[at] != (char)(at % 127 + 1);
  }
  munmap(data, bytes);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const size_t sizes[] = {8, 4 << 10, 48 << 10, 1 << 20};
  for (int index = 0; index < 8; ++index) {
    const size_t bytes = sizes[index / 2];
    pass(bytes, 1, 0, index % 2);
    pass(bytes, 0, bytes, index % 2);
    if (bytes > page) pass(bytes, 0, page, index % 2);
  }
  pass(24 << 20, 0, 0, 0);
  if (rank == 1) printf("%ld wrong\n", wrong);
  return MPI_Finalize();
}
