/* Times common MPI operations and checks their results. It uses only standard MPI and POSIX.
 *
 *   benchmark [CASE [BYTES...]]
 *
 * Prints one line for each case and size: case, bytes, microseconds for one operation, and
 * microseconds for a cache line to pass between ranks 0 and 1 just before. On cloud machines that
 * last figure jumps when the host moves the cores, and only like should be compared with like.
 */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { batches = 5, line_passes = 2000 };
static const double batch_seconds = 0.01;

static int rank;
static int size;

typedef struct {
  int count; /* Of doubles, from each rank. */
  double* own;
  double* result;
} Buffers;

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "benchmark: rank %d: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

static double value_of(int owner, int index) { return owner * 1000 + index % 997; }

static int holds_values_of(int owner, const double* values, int count) {
  for (int index = 0; index < count; ++index) {
    if (values[index] != value_of(owner, index)) return 0;
  }
  return 1;
}

/* The cases. Turns come in whole rounds, one for each rank. */

static void ping_pong(const Buffers* buffers, int turn) {
  if (rank > 1) return;
  if (rank == turn % 2) {
    MPI_Send(buffers->own, buffers->count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(buffers->result, buffers->count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  }
}

static int check_ping_pong(const Buffers* buffers) {
  return rank > 1 || holds_values_of(1 - rank, buffers->result, buffers->count);
}

static void allreduce(const Buffers* buffers, int turn) {
  (void)turn;
  MPI_Allreduce(buffers->own, buffers->result, buffers->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static int check_allreduce(const Buffers* buffers) {
  for (int index = 0; index < buffers->count; ++index) {
    double sum = 0;
    for (int owner = 0; owner < size; ++owner) sum += value_of(owner, index);
    if (buffers->result[index] != sum) return 0;
  }
  return 1;
}

/* The root moves, or it would run ahead and we would time a stream. */
static void broadcast(const Buffers* buffers, int turn) {
  const int root = turn % size;
  MPI_Bcast(rank == root ? buffers->own : buffers->result, buffers->count, MPI_DOUBLE, root,
            MPI_COMM_WORLD);
}

static int check_broadcast(const Buffers* buffers) {
  return holds_values_of(rank == size - 1 ? size - 2 : size - 1, buffers->result, buffers->count);
}

static void allgather(const Buffers* buffers, int turn) {
  (void)turn;
  MPI_Allgather(buffers->own, buffers->count, MPI_DOUBLE, buffers->result, buffers->count,
                MPI_DOUBLE, MPI_COMM_WORLD);
}

static int check_allgather(const Buffers* buffers) {
  for (int owner = 0; owner < size; ++owner) {
    const double* block = buffers->result + (size_t)owner * (size_t)buffers->count;
    if (!holds_values_of(owner, block, buffers->count)) return 0;
  }
  return 1;
}

/* Reverses the ranks, so that the new communicator is not merely a copy. */
static void comm_split(const Buffers* buffers, int turn) {
  (void)turn;
  MPI_Comm reversed;
  int new_rank = 0;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
  MPI_Comm_rank(reversed, &new_rank);
  MPI_Comm_free(&reversed);
  buffers->result[0] = new_rank;
}

static int check_comm_split(const Buffers* buffers) {
  return buffers->result[0] == size - 1 - rank;
}

typedef struct {
  const char* name;
  void (*run)(const Buffers*, int turn);
  int (*check)(const Buffers*);
  int has_size;
} Case;

static const Case cases[] = {
    {"ping-pong", ping_pong, check_ping_pong, 1},    {"allreduce", allreduce, check_allreduce, 1},
    {"broadcast", broadcast, check_broadcast, 1},    {"allgather", allgather, check_allgather, 1},
    {"comm-split", comm_split, check_comm_split, 0},
};

/* The measuring. */

static atomic_long* share_a_line(void) {
  long owner = getpid();
  MPI_Bcast(&owner, 1, MPI_LONG, 0, MPI_COMM_WORLD);
  char name[64];
  snprintf(name, sizeof name, "/mpi-benchmark-%ld", owner);
  const int memory = shm_open(name, O_RDWR | O_CREAT, 0600);
  require(memory >= 0 && ftruncate(memory, 64) == 0, "cannot make shared memory");
  void* line = mmap(NULL, 64, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
  require(line != MAP_FAILED, "cannot map shared memory");
  close(memory);
  MPI_Barrier(MPI_COMM_WORLD);
  shm_unlink(name);
  return line;
}

/* Zero if ranks 0 and 1 do not have a core each on one host. */
static double time_line(atomic_long* line) {
  if (rank == 0) atomic_store(line, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (long pass = rank; rank < 2 && pass < line_passes; pass += 2) {
    for (long spins = 1; atomic_load_explicit(line, memory_order_acquire) != pass; ++spins) {
      if (spins % 100000 == 0 && MPI_Wtime() - began > 0.1) return 0;
    }
    atomic_store_explicit(line, pass + 1, memory_order_release);
  }
  return (MPI_Wtime() - began) / (double)line_passes;
}

/* The slowest rank's seconds for `turns` operations. */
static double time_batch(const Case* timed, const Buffers* buffers, int turns) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = MPI_Wtime();
  for (int turn = 0; turn < turns; ++turn) timed->run(buffers, turn);
  double seconds = MPI_Wtime() - began;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

static int compare_doubles(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

static void measure(const Case* timed, long bytes, atomic_long* line) {
  require(bytes >= 8 && bytes <= 1L << 30, "a size must be from 8 bytes to 1 GiB");
  const size_t result_bytes = (size_t)bytes * (size_t)size;
  const Buffers buffers = {(int)(bytes / 8), malloc((size_t)bytes), malloc(result_bytes)};
  require(buffers.own != NULL && buffers.result != NULL, "out of memory");
  for (int index = 0; index < buffers.count; ++index) buffers.own[index] = value_of(rank, index);

  int turns = 2 * size;
  time_batch(timed, &buffers, turns); /* Connects, and touches the pages. */
  while (time_batch(timed, &buffers, turns) < batch_seconds) turns *= 2;
  const double line_seconds = time_line(line);
  double seconds[batches];
  for (int batch = 0; batch < batches; ++batch) {
    memset(buffers.result, 0xff, result_bytes);
    seconds[batch] = time_batch(timed, &buffers, turns) / turns;
    require(timed->check(&buffers), "wrong result");
  }
  qsort(seconds, batches, sizeof seconds[0], compare_doubles);
  if (rank == 0) {
    printf("%s %ld %.4f %.4f\n", timed->name, timed->has_size ? bytes : 0,
           1e6 * seconds[batches / 2], 1e6 * line_seconds);
  }
  free(buffers.own);
  free(buffers.result);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  require(size >= 2, "needs at least 2 ranks");

  /* So that whoever runs us can be sure which library was timed. */
  static char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(library, &length);
  if (rank == 0) printf("# %.*s\n", (int)strcspn(library, ",\n"), library);

  atomic_long* line = share_a_line();
  const long usual_sizes[] = {8, 64 << 10, 1 << 20};
  int case_count = 0;
  for (const Case* timed = cases; timed < cases + sizeof cases / sizeof *cases; ++timed) {
    if (argc > 1 && strcmp(argv[1], timed->name) != 0) continue;
    const int size_count = argc > 2 ? argc - 2 : 3;
    for (int index = 0; index < (timed->has_size ? size_count : 1); ++index) {
      measure(timed, argc > 2 ? strtol(argv[2 + index], NULL, 10) : usual_sizes[index], line);
    }
    ++case_count;
  }
  require(case_count > 0,
          "the case must be ping-pong, allreduce, broadcast, allgather or comm-split");
  MPI_Finalize();
  return 0;
}
