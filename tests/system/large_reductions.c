/* Runs every reduction on 40 MiB, and checks each result. Each rank then prints how far its peak
   memory has grown in MiB, and how many pages a repeated allreduce faults in. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Any number of ranks up to 4 divides it, and segments do not. */
enum { count = (10 << 20) / 12 * 12 + 12, most_ranks = 4 };
enum { reduce, allreduce, scan, exscan, scatter_equal, scatter_unequal, call_count };

static int rank;
static int size;
static int* input;
static int* output;

static struct rusage usage(void) {
  struct rusage now;
  getrusage(RUSAGE_SELF, &now);
  return now;
}

static void add(void* in, void* in_out, int* length, MPI_Datatype* type) {
  const long step = *type == MPI_INT ? 1 : 2;
  for (long at = 0; at < *length * step; at += step) ((int*)in_out)[at] += ((int*)in)[at];
}

/* Rank r contributes its item's index + r. The results begin at item `first`. */
static void expect(int call, long step, int first, int length, int lowest_rank, int ranks) {
  const int sum_of_ranks = ranks * lowest_rank + ranks * (ranks - 1) / 2;
  for (int item = 0; item < length; ++item) {
    if (output[item * step] == ranks * (first + item) + sum_of_ranks) continue;
    fprintf(stderr, "rank %d, call %d: item %d is %d\n", rank, call, item, output[item * step]);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

static const void* fill(int is_in_place, long step) {
  memset(output, 0, 2L * count * sizeof(int));
  for (int item = 0; item < count; ++item)
    (is_in_place ? output : input)[item * step] = item + rank;
  return is_in_place ? MPI_IN_PLACE : input;
}

static void check(int call, int is_in_place, MPI_Datatype type, MPI_Op op) {
  MPI_Comm world = MPI_COMM_WORLD;
  const long step = type == MPI_INT ? 1 : 2;
  const int last = size - 1;
  const void* send = fill(is_in_place && (call != reduce || rank == last), step);
  /* Rank 0 gets a few items, the last rank most, and any others none. */
  int counts[most_ranks] = {1001};
  counts[last] = count - 1001;
  if (call == reduce) {
    MPI_Reduce(send, output, count, type, op, last, world);
    expect(call, step, 0, rank == last ? count : 0, 0, size);
  } else if (call == allreduce) {
    MPI_Allreduce(send, output, count, type, op, world);
    expect(call, step, 0, count, 0, size);
  } else if (call == scan) {
    MPI_Scan(send, output, count, type, op, world);
    expect(call, step, 0, count, 0, rank + 1);
  } else if (call == exscan) {
    MPI_Exscan(send, output, count, type, op, world);
    expect(call, step, 0, rank > 0 ? count : 0, 0, rank);
  } else if (call == scatter_equal) {
    MPI_Reduce_scatter_block(send, output, count / size, type, op, world);
    expect(call, step, rank * (count / size), count / size, 0, size);
  } else {
    MPI_Reduce_scatter(send, output, counts, type, op, world);
    expect(call, step, rank == 0 ? 0 : counts[0], counts[rank], 0, size);
  }
}

/* Between rank 0 and all the others. */
static void check_intercommunicator(void) {
  MPI_Comm group;
  MPI_Comm both;
  MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &group);
  MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, rank == 0, 0, &both);
  const int lowest_remote = rank == 0;
  const int remote_size = rank == 0 ? size - 1 : 1;
  const int block = rank == 0 ? count : count / (size - 1);
  MPI_Allreduce(fill(0, 1), output, count, MPI_INT, MPI_SUM, both);
  expect(allreduce, 1, 0, count, lowest_remote, remote_size);
  MPI_Reduce(fill(0, 1), output, count, MPI_INT, MPI_SUM, rank == 0 ? MPI_ROOT : 0, both);
  expect(reduce, 1, 0, rank == 0 ? count : 0, lowest_remote, remote_size);
  MPI_Reduce_scatter_block(fill(0, 1), output, block, MPI_INT, MPI_SUM, both);
  expect(scatter_equal, 1, rank == 0 ? 0 : (rank - 1) * block, block, lowest_remote, remote_size);
  MPI_Comm_free(&both);
  MPI_Comm_free(&group);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Datatype strided;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &strided);
  MPI_Type_commit(&strided);
  MPI_Op own;
  MPI_Op_create(add, 0, &own);
  input = malloc(2L * count * sizeof(int));
  output = malloc(2L * count * sizeof(int));
  fill(0, 2);
  MPI_Barrier(MPI_COMM_WORLD);
  const long peak_before = usage().ru_maxrss;

  for (int call = 0; call < call_count; ++call) {
    check(call, 0, MPI_INT, MPI_SUM);
    check(call, 1, rank % 2 == 0 ? MPI_INT : strided, MPI_SUM);
    check(call, 1, strided, own);
  }
  check_intercommunicator();
  check(allreduce, 1, strided, MPI_SUM);
  const long faults_before = usage().ru_minflt;
  check(allreduce, 1, strided, MPI_SUM);

  printf("%ld %ld\n", (usage().ru_maxrss - peak_before) >> 10, usage().ru_minflt - faults_before);
  MPI_Op_free(&own);
  MPI_Type_free(&strided);
  free(input);
  free(output);
  MPI_Finalize();
  return 0;
}
