/* Times MPI operations and checks their results. It uses only standard MPI. Build it with the files
 * in the folder `cases`.
 *
 * As in a real program, every turn writes what it sends and reads what it gets, inside the time.
 * Unchanged buffers can be timed too. They flatter a library, as their copies stay in the caches.
 *
 * Prints a line for each case, size and kind of data: those three, and the microseconds for one
 * operation and for a cache line to pass between ranks 0 and 1, before and after. On cloud machines
 * a line's time jumps when the host moves the cores, and only like should be compared with like.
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
#include <time.h>
#include <unistd.h>

#include "cases/case.h"

static const char usage[] =
    "usage: benchmark [OPTION...] CASE [BYTES...] [CASE [BYTES...]]...\n"
    "  BYTES             a multiple of 8 up to 1024M, such as 3000 or 64K (default 8)\n"
    "  --unchanged       time each size again, with buffers that are neither written nor read\n"
    "  --alloc-mem       take buffers from MPI_Alloc_mem, not malloc\n"
    "  --offset N        move the input by N bytes, a multiple of 8, and the output by twice that\n"
    "  --milliseconds N  time each size for about this long (default 40)\n"
    "  CASE              one of:";

static const Case* const case_lists[] = {message_cases, collective_cases, window_cases, file_cases,
                                         NULL};

enum { most_batches = 7, line_laps = 5, passes_per_lap = 200 };

typedef struct {
  bool times_unchanged;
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

static void require_usage(bool condition) {
  if (condition) return;
  char text[2048];
  int length = snprintf(text, sizeof text, "%s", usage);
  for (const Case* const* list = case_lists; *list != NULL; ++list) {
    for (const Case* each = *list; each->name != NULL; ++each) {
      length += snprintf(text + length, sizeof text - (size_t)length, " %s", each->name);
    }
  }
  require(false, text);
}

/* Null if there is none. */
static const Case* case_named(const char* name) {
  for (const Case* const* list = case_lists; *list != NULL; ++list) {
    for (const Case* each = *list; each->name != NULL; ++each) {
      if (strcmp(name, each->name) == 0) return each;
    }
  }
  return NULL;
}

/* In seconds. Not MPI_Wtime, so that every library is timed by the same clock. */
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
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
  MPI_Barrier(MPI_COMM_WORLD);
  const double began = now();
  for (int turn = 0; turn < turns; ++turn, ++work->turn) {
    work->version += work->writes_input;
    operations += timed->take_turn(work);
  }
  double seconds = now() - began;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return (Batch){seconds, seconds / operations};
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

static size_t bytes_of(Room room, const Work* work) {
  const int blocks[] = {[no_block] = 0,
                        [one_block] = 1,
                        [two_blocks] = 2,
                        [block_per_rank] = work->rank_count,
                        [block_per_send] = sends_in_flight(work),
                        [block_per_tag] = tag_count};
  return (size_t)blocks[room] * (size_t)work->count * sizeof(double);
}

static void time_and_print(const Case* timed, Work* work, bool is_fresh, double budget) {
  work->writes_input = work->reads_output = is_fresh;
  const double line_before = time_line();
  const double seconds = time_operation(timed, work, budget);
  const double line_after = time_line();

  work->reads_output = true;
  if (timed->check != NULL) {
    timed->check(work);
  } else if (!is_fresh) {
    time_batch(timed, work, 1);
  }
  require(!work->went_wrong, "wrong result");
  if (rank != 0) return;
  printf("%s %zu %s %.4f %.4f %.4f\n", timed->name,
         timed->input == no_block ? 0 : bytes_of(one_block, work), is_fresh ? "fresh" : "unchanged",
         1e6 * seconds, 1e6 * line_before, 1e6 * line_after);
}

static char* allocate(size_t bytes, const Options* options) {
  char* memory = options->uses_alloc_mem ? NULL : malloc(bytes);
  if (options->uses_alloc_mem) MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, (void*)&memory);
  require(memory != NULL || bytes == 0, "out of memory");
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
  require_usage(bytes > 0 && bytes % sizeof(double) == 0);
  Work work = {.rank = rank,
               .rank_count = rank_count,
               .count = (int)(bytes / sizeof(double)),
               .writes_input = true,
               .reads_output = true,
               .type = MPI_DATATYPE_NULL,
               .window = MPI_WIN_NULL,
               .file = MPI_FILE_NULL};
  char* input = allocate(bytes_of(timed->input, &work) + options->offset, options);
  char* output = allocate(bytes_of(timed->output, &work) + 2 * options->offset, options);
  work.input = (double*)(input + options->offset);
  work.output = (double*)(output + 2 * options->offset);
  if (timed->output != no_block) memset(work.output, 0, bytes_of(timed->output, &work));
  if (timed->prepare != NULL) timed->prepare(&work);

  time_batch(timed, &work, 1); /* Connects, and touches the pages. */
  time_and_print(timed, &work, true, options->seconds);
  if (options->times_unchanged) time_and_print(timed, &work, false, options->seconds);

  free(work.counts);
  free(work.displacements);
  if (work.type != MPI_DATATYPE_NULL) MPI_Type_free(&work.type);
  if (work.is_locked) MPI_Win_unlock_all(work.window);
  if (work.window != MPI_WIN_NULL) MPI_Win_free(&work.window);
  if (work.file != MPI_FILE_NULL) MPI_File_close(&work.file);
  release(input, options);
  release(output, options);
}

static bool is_number(const char* word) { return word != NULL && isdigit((unsigned char)*word); }

static size_t number_in(const char* word) {
  require_usage(is_number(word));
  char* suffix = NULL;
  const size_t number = strtoul(word, &suffix, 10);
  const int shift = strcmp(suffix, "K") == 0 ? 10 : strcmp(suffix, "M") == 0 ? 20 : 0;
  require_usage((shift > 0 || *suffix == '\0') && number <= 1UL << (30 - shift));
  return number << shift;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  require(rank_count >= 2, "needs at least 2 ranks");
  require_usage(argc > 1);

  /* So that whoever runs us can be sure which library was timed. */
  static char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(library, &length);
  if (rank == 0) printf("# %.*s\n", (int)strcspn(library, ",\n"), library);

  share_line();
  Options options = {.seconds = 0.04};
  for (char** next = argv + 1; *next != NULL;) {
    const char* word = *next++;
    if (strcmp(word, "--unchanged") == 0) {
      options.times_unchanged = true;
    } else if (strcmp(word, "--alloc-mem") == 0) {
      options.uses_alloc_mem = true;
    } else if (strcmp(word, "--offset") == 0) {
      options.offset = number_in(*next++);
      require_usage(options.offset % sizeof(double) == 0);
    } else if (strcmp(word, "--milliseconds") == 0) {
      options.seconds = 1e-3 * (double)number_in(*next++);
      require_usage(options.seconds > 0);
    } else {
      const Case* timed = case_named(word);
      require_usage(timed != NULL);
      if (!is_number(*next)) measure(timed, sizeof(double), &options);
      while (is_number(*next)) measure(timed, number_in(*next++), &options);
    }
  }
  MPI_Finalize();
  return 0;
}
