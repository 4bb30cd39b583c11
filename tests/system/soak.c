/* Mixes operations for the given seconds. Ten times, it prints the most resident KiB and the most
 * descriptors that any rank has. */
#include <dirent.h>
#include <mpi-ext.h>
#include <unistd.h>

#include "scenario_table.h"

enum { most_items = 1 << 16, most_ranks = 8 };
static int in[most_items * most_ranks];
static int out[most_items * most_ranks];

static void report_use(void) {
  long use[2] = {0, 0};
  char line[256];
  FILE* status = fopen("/proc/self/status", "r");
  while (status != NULL && fgets(line, sizeof line, status) != NULL) {
    if (strncmp(line, "RssAnon:", 8) == 0) use[0] = strtol(line + 8, NULL, 10);
  }
  CHECK(status != NULL && fclose(status) == 0);
  DIR* descriptors = opendir("/proc/self/fd");
  while (descriptors != NULL && readdir(descriptors) != NULL) ++use[1];
  CHECK(descriptors != NULL && closedir(descriptors) == 0);
  MPI_Allreduce(MPI_IN_PLACE, use, 2, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0) printf("%ld %ld\n", use[0], use[1]);
}

static void mix(unsigned step) {
  const int count = 1 << (step * 7 % 17);
  MPI_Comm comm = MPI_COMM_NULL;
  step % 2 == 0 ? MPI_Comm_dup(MPI_COMM_WORLD, &comm)
                : MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comm);
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  in[0] = rank;
  MPI_Request requests[3];
  const int tag = (int)(step % 30000);
  MPI_Irecv(out, count, MPI_INT, MPI_ANY_SOURCE, tag, comm, &requests[0]);
  MPI_Isend(in, 1, strided, (int)(((unsigned)rank + step) % (unsigned)size), tag, comm,
            &requests[1]);
  MPI_Ibarrier(comm, &requests[2]);
  MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
  CHECK(((unsigned)out[0] + step) % (unsigned)size == (unsigned)rank);
  MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm);
  CHECK(out[0] == size * (size - 1) / 2);
  MPI_Alltoall(in, count, MPI_INT, out, count, MPI_INT, MPI_COMM_WORLD);
  MPI_Bcast(out, count, MPI_INT, tag % size, MPI_COMM_WORLD);
  int flag = 1;
  MPIX_Comm_agree(step % 3 == 0 ? comm : MPI_COMM_WORLD, &flag);
  if (step % 4096 == 4095 && rank == tag % 7) sleep(3); /* So that the others ask after it. */
  MPI_Type_free(&strided);
  MPI_Comm_free(&comm);
}

static void soak(void) {
  CHECK(size <= most_ranks);
  memset(in, 0, sizeof in);
  memset(out, 0, sizeof out);
  unsigned step = 0;
  const double start = MPI_Wtime();
  for (int part = 1; part <= 10; ++part) {
    for (int goes_on = 1; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
      mix(step++);
      goes_on = MPI_Wtime() < start + strtod(argument, NULL) * part / 10;
    }
    report_use();
  }
  if (rank == 0) fprintf(stderr, "%u steps\n", step);
}

int main(int argc, char** argv) {
  const struct Scenario table[] = {SCENARIO(soak)};
  return run_scenario(table, 1, argc, argv);
}
