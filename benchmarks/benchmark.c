/* Times MPI operations and checks their results. It uses only standard MPI. Build it with cases.c.
 *
 * Prints a line for each case and size: the case, the bytes, and the microseconds for one operation
 * and for a cache line to pass between ranks 0 and 1, before and after. On cloud machines a line's
 * time jumps when the host moves the cores, and only like should be compared with like.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

static const char usage[] =
    "usage: benchmark [OPTION...] CASE [BYTES...] [CASE [BYTES...]]...\n"
    "  CASE              ping-pong, strided, stream, reverse, barrier, allreduce, broadcast,\n"
    "                    allgather, alltoall, comm-split, put, get, fetch-and-op or write-all\n"
    "  BYTES             a multiple of 8 up to 1024M, such as 3000 or 64K (default 8)\n"
    "  --alloc-mem       take buffers from MPI_Alloc_mem, not malloc\n"
    "  --offset N        move the input by N bytes, a multiple of 8, and the output by twice that\n"
    "  --milliseconds N  time each size for about this long (default 40)";

enum { most_batches = 7, line_laps = 5, passes_per_lap = 200 };

typedef struct {
  bool uses_alloc_mem;
  size_t offset;
  double seconds;
} Options;

static int rank;
static int rank_count;
static atomic_int* line;

static void require(bool condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "benchmark: rank %d: %s\n", rank, complaint);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

/* In /tmp, which test hosts share; they have a /dev/shm each. */
static void share_line(void) {
  char path[] = "/tmp/mpi-benchmark-XXXXXX";
  int file = rank == 0 ? mkstemp(path) : -1;
  MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank != 0) file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  require(file >= 0 && ftruncate(file, sizeof *line) == 0, "cannot make a file in /tmp");
  line = mmap(NULL, sizeof *line, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require(line != MAP_FAILED, "cannot map a file in /tmp");
  close(file);
  MPI_Barrier(MPI_COMM_WORLD);
  unlink(path);
}

/* Seconds for one pass, in the best lap. Zero if the other rank does not answer. */
static double pass_line(void) {
  const double deadline = now() + 0.1;
  double best = INFINITY;
  for (int lap = 0, pass = rank; lap < line_laps; ++lap) {
    const double began = now();
    for (; pass < (lap + 1) * passes_per_lap; pass += 2) {
      for (int spins = 1; atomic_load_explicit(line, memory_order_acquire) != pass; ++spins) {
        if (spins % 100000 == 0 && now() > deadline) return 0;
      }
      atomic_store_explicit(line, pass + 1, memory_order_release);
    }
    const double seconds = (now() - began) / (double)passes_per_lap;
    if (seconds < best) best = seconds;
  }
  return best;
}

/* Ranks 0 and 1 may be unbound, so they take a core each for the while. */
static double time_line(void) {
  if (rank == 0) atomic_store(line, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank > 1) return 0;
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  cpu_set_t own = allowed;
  for (size_t cpu = 0, seen = 0; CPU_COUNT(&own) > 1; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && seen++ != (size_t)rank) CPU_CLR(cpu, &own);
  }
  sched_setaffinity(0, sizeof own, &own);
  const double seconds = pass_line();
  sched_setaffinity(0, sizeof allowed, &allowed);
  return seconds;
}

/* The slowest rank's seconds. */
typedef struct {
  double in_all;
  double per_operation;
} Batch;

static Batch time_batch(const Case* timed, Work* work, int turns) {
  double operations = 0;
  work->untimed_seconds = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = now();
  for (int turn = 0; turn < turns; ++turn, ++work->turn) operations += timed->take_turn(work);
  const double elapsed = now() - began;
  double seconds[] = {elapsed, elapsed - work->untimed_seconds};
  MPI_Allreduce(MPI_IN_PLACE, seconds, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return (Batch){seconds[0], seconds[1] / operations};
}

static int compare_doubles(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

/* The median of the batches that fit in the budget. However slow a library is, there is one. */
static double time_operation(const Case* timed, Work* work, double budget) {
  double seconds[most_batches];
  size_t batch_count = 0;
  int turns = 1;
  for (double spent = 0; batch_count < most_batches && spent < budget;) {
    const Batch batch = time_batch(timed, work, turns);
    if (batch.in_all < budget / (2 * most_batches)) {
      /* Too short. If earlier ones were not, something had held them up. */
      turns *= 2;
      batch_count = 0;
      spent = 0;
    } else {
      seconds[batch_count++] = batch.per_operation;
      spent += batch.in_all;
    }
  }
  qsort(seconds, batch_count, sizeof *seconds, compare_doubles);
  return seconds[(batch_count - 1) / 2];
}

static char* allocate(size_t bytes, const Options* options) {
  char* memory = options->uses_alloc_mem ? NULL : malloc(bytes);
  if (options->uses_alloc_mem) MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, (void*)&memory);
  require(memory != NULL, "out of memory");
  return memory;
}

static void release(char* memory, const Options* options) {
  if (options->uses_alloc_mem) {
    MPI_Free_mem(memory);
  } else {
    free(memory);
  }
}

static void measure(const Case* timed, size_t bytes, const Options* options) {
  require(bytes > 0 && bytes % sizeof(double) == 0, usage);
  Work work = {.rank = rank,
               .rank_count = rank_count,
               .count = (int)(bytes / sizeof(double)),
               .strided = MPI_DATATYPE_NULL,
               .window = MPI_WIN_NULL,
               .file = MPI_FILE_NULL};
  char* input = allocate(bytes_of(timed->input, &work) + options->offset, options);
  char* output = allocate(bytes_of(timed->output, &work) + 2 * options->offset, options);
  work.input = (double*)(input + options->offset);
  work.output = (double*)(output + 2 * options->offset);
  if (timed->prepare != NULL) timed->prepare(&work);

  time_batch(timed, &work, 1); /* Connects, and touches the pages. */
  memset(work.output, 0, bytes_of(timed->output, &work));
  const double line_before = time_line();
  const double seconds = time_operation(timed, &work, options->seconds);
  const double line_after = time_line();
  require(timed->check(&work), "wrong result");
  if (rank == 0) {
    printf("%s %zu %.4f %.4f %.4f\n", timed->name, timed->prepare != NULL ? bytes : 0,
           1e6 * seconds, 1e6 * line_before, 1e6 * line_after);
  }

  if (work.strided != MPI_DATATYPE_NULL) MPI_Type_free(&work.strided);
  if (work.window != MPI_WIN_NULL) {
    MPI_Win_unlock_all(work.window);
    MPI_Win_free(&work.window);
  }
  if (work.file != MPI_FILE_NULL) MPI_File_close(&work.file);
  release(input, options);
  release(output, options);
}

static bool is_number(const char* word) { return word != NULL && isdigit((unsigned char)*word); }

static size_t number_in(const char* word) {
  require(is_number(word), usage);
  char* suffix = NULL;
  const size_t number = strtoul(word, &suffix, 10);
  const int shift = strcmp(suffix, "K") == 0 ? 10 : strcmp(suffix, "M") == 0 ? 20 : 0;
  require((shift > 0 || *suffix == '\0') && number <= 1UL << (30 - shift), usage);
  return number << shift;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  require(rank_count >= 2, "needs at least 2 ranks");
  require(argc > 1, usage);

  /* So that whoever runs us can be sure which library was timed. */
  static char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(library, &length);
  if (rank == 0) printf("# %.*s\n", (int)strcspn(library, ",\n"), library);

  share_line();
  Options options = {.seconds = 0.04};
  for (char** next = argv + 1; *next != NULL;) {
    const char* word = *next++;
    if (strcmp(word, "--alloc-mem") == 0) {
      options.uses_alloc_mem = true;
    } else if (strcmp(word, "--offset") == 0) {
      options.offset = number_in(*next++);
      require(options.offset % sizeof(double) == 0, usage);
    } else if (strcmp(word, "--milliseconds") == 0) {
      options.seconds = 1e-3 * (double)number_in(*next++);
      require(options.seconds > 0, usage);
    } else {
      const Case* timed = case_named(word);
      require(timed != NULL, usage);
      if (!is_number(*next)) measure(timed, sizeof(double), &options);
      while (is_number(*next)) measure(timed, number_in(*next++), &options);
    }
  }
  MPI_Finalize();
  return 0;
}
