/* Collectives. In those with a root, every rank is the root once in a turn. A root that stayed the
 * same would run ahead, and we would time a stream. */
#include <stdlib.h>

#include "data.h"

static void write_block_per_rank(Work* work) {
  for (int number = 0; number < work->rank_count; ++number) write_block(work, number);
}

/* Each rank has sent its block of this number. */
static void read_block_per_rank(Work* work, int number) {
  for (int owner = 0; owner < work->rank_count; ++owner) {
    read_block(work, owner, ramp_of(work, owner, number));
  }
}

static int barrier(Work* work) {
  (void)work;
  MPI_Barrier(MPI_COMM_WORLD);
  return 1;
}

static int allreduce(Work* work) {
  write_block(work, 0);
  MPI_Allreduce(work->input, work->output, work->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  read_block(work, 0, sum_of_ramps(work, work->rank_count, 0));
  return 1;
}

static int iallreduce(Work* work) {
  MPI_Request request;
  write_block(work, 0);
  MPI_Iallreduce(work->input, work->output, work->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD,
                 &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  read_block(work, 0, sum_of_ramps(work, work->rank_count, 0));
  return 1;
}

static int reduce(Work* work) {
  for (int root = 0; root < work->rank_count; ++root) {
    write_block(work, 0);
    MPI_Reduce(work->input, work->output, work->count, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
    if (work->rank == root) read_block(work, 0, sum_of_ramps(work, work->rank_count, 0));
  }
  return work->rank_count;
}

static int reduce_scatter(Work* work) {
  write_block_per_rank(work);
  MPI_Reduce_scatter_block(work->input, work->output, work->count, MPI_DOUBLE, MPI_SUM,
                           MPI_COMM_WORLD);
  read_block(work, 0, sum_of_ramps(work, work->rank_count, work->rank));
  return 1;
}

static int scan(Work* work) {
  write_block(work, 0);
  MPI_Scan(work->input, work->output, work->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  read_block(work, 0, sum_of_ramps(work, work->rank + 1, 0));
  return 1;
}

static int broadcast(Work* work) {
  for (int root = 0; root < work->rank_count; ++root) {
    const bool is_root = work->rank == root;
    if (is_root) write_block(work, 0);
    MPI_Bcast(is_root ? work->input : work->output, work->count, MPI_DOUBLE, root, MPI_COMM_WORLD);
    if (!is_root) read_block(work, 0, ramp_of(work, root, 0));
  }
  return work->rank_count;
}

static int gather(Work* work) {
  for (int root = 0; root < work->rank_count; ++root) {
    write_block(work, 0);
    MPI_Gather(work->input, work->count, MPI_DOUBLE, work->output, work->count, MPI_DOUBLE, root,
               MPI_COMM_WORLD);
    if (work->rank == root) read_block_per_rank(work, 0);
  }
  return work->rank_count;
}

static int scatter(Work* work) {
  for (int root = 0; root < work->rank_count; ++root) {
    if (work->rank == root) write_block_per_rank(work);
    MPI_Scatter(work->input, work->count, MPI_DOUBLE, work->output, work->count, MPI_DOUBLE, root,
                MPI_COMM_WORLD);
    read_block(work, 0, ramp_of(work, root, work->rank));
  }
  return work->rank_count;
}

static int allgather(Work* work) {
  write_block(work, 0);
  MPI_Allgather(work->input, work->count, MPI_DOUBLE, work->output, work->count, MPI_DOUBLE,
                MPI_COMM_WORLD);
  read_block_per_rank(work, 0);
  return 1;
}

static int alltoall(Work* work) {
  write_block_per_rank(work);
  MPI_Alltoall(work->input, work->count, MPI_DOUBLE, work->output, work->count, MPI_DOUBLE,
               MPI_COMM_WORLD);
  read_block_per_rank(work, work->rank);
  return 1;
}

/* In the v forms every second part is half a block, and there are no gaps between parts. */
static void prepare_parts(Work* work, int first_whole) {
  work->counts = calloc((size_t)work->rank_count, sizeof(int));
  work->displacements = calloc((size_t)work->rank_count, sizeof(int));
  for (int rank = 0, end = 0; rank < work->rank_count; end += work->counts[rank++]) {
    work->counts[rank] = rank % 2 == first_whole ? work->count : (work->count + 1) / 2;
    work->displacements[rank] = end;
  }
}

static void prepare_allgatherv(Work* work) { prepare_parts(work, 0); }

/* Two ranks send each other the same amount, so one pair of arrays serves both directions. */
static void prepare_alltoallv(Work* work) { prepare_parts(work, work->rank % 2); }

static void read_parts(Work* work, int number) {
  for (int owner = 0; owner < work->rank_count; ++owner) {
    read_values(work, work->output + work->displacements[owner], work->counts[owner],
                ramp_of(work, owner, number));
  }
}

static int allgatherv(Work* work) {
  const int count = work->counts[work->rank];
  write_values(work, work->input, count, ramp_of(work, work->rank, 0));
  MPI_Allgatherv(work->input, count, MPI_DOUBLE, work->output, work->counts, work->displacements,
                 MPI_DOUBLE, MPI_COMM_WORLD);
  read_parts(work, 0);
  return 1;
}

static int alltoallv(Work* work) {
  for (int number = 0; number < work->rank_count; ++number) {
    write_values(work, work->input + work->displacements[number], work->counts[number],
                 ramp_of(work, work->rank, number));
  }
  MPI_Alltoallv(work->input, work->counts, work->displacements, MPI_DOUBLE, work->output,
                work->counts, work->displacements, MPI_DOUBLE, MPI_COMM_WORLD);
  read_parts(work, work->rank);
  return 1;
}

/* Reverses the ranks, so that the new communicator is not merely a copy. */
static int comm_split(Work* work) {
  MPI_Comm reversed;
  int new_rank = 0;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -work->rank, &reversed);
  MPI_Comm_rank(reversed, &new_rank);
  MPI_Comm_free(&reversed);
  if (new_rank != work->rank_count - 1 - work->rank) work->went_wrong = true;
  return 1;
}

const Case collective_cases[] = {
    {"barrier", no_block, no_block, barrier},
    {"allreduce", one_block, one_block, allreduce},
    {"iallreduce", one_block, one_block, iallreduce},
    {"reduce", one_block, one_block, reduce},
    {"reduce-scatter", block_per_rank, one_block, reduce_scatter},
    {"scan", one_block, one_block, scan},
    {"broadcast", one_block, one_block, broadcast},
    {"gather", one_block, block_per_rank, gather},
    {"scatter", block_per_rank, one_block, scatter},
    {"allgather", one_block, block_per_rank, allgather},
    {"alltoall", block_per_rank, block_per_rank, alltoall},
    {"allgatherv", one_block, block_per_rank, allgatherv, prepare_allgatherv},
    {"alltoallv", block_per_rank, block_per_rank, alltoallv, prepare_alltoallv},
    {"comm-split", no_block, no_block, comm_split},
    {NULL},
};
