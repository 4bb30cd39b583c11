/* Windows and files, where a test needs a job of its own. The argument is a flavor, or a path. */
#define _GNU_SOURCE
#include <mpi-ext.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "scenario_table.h"

#define WORLD MPI_COMM_WORLD

static MPI_Win window;

static volatile int* make_window(void) {
  static int own;
  int* base = &own;
  if (strcmp(argument, "allocate") == 0) {
    MPI_Win_allocate(sizeof own, sizeof own, MPI_INFO_NULL, WORLD, (void*)&base, &window);
  } else {
    MPI_Win_create(base, sizeof own, sizeof own, MPI_INFO_NULL, WORLD, &window);
  }
  *base = 0;
  MPI_Barrier(WORLD);
  return base;
}

/* The target first makes no call, and then only calls that have no reason to look for messages. */
static void busy_target(void) {
  const volatile int* own = make_window();
  for (int step = 1; step <= 2; ++step) {
    if (rank == 0) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
      MPI_Put(&step, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
      MPI_Win_unlock(1, window);
    }
    while (rank == 1 && *own != step) {
      if (step == 2) MPI_Comm_size(WORLD, &size);
    }
    MPI_Barrier(WORLD);
  }
  MPI_Win_free(&window);
}

static void locks_cross(void) {
  make_window();
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  MPI_Barrier(WORLD);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, window);
}

static void holder_dies(void) {
  make_window();
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  if (rank == 1) MPI_Win_flush(0, window);
  if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
  if (rank == 1) raise(SIGKILL);
  MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
  CHECK(class_of(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window)) == MPIX_ERR_PROC_FAILED);
  CHECK(class_of(MPI_Win_free(&window)) == MPIX_ERR_PROC_FAILED && window == MPI_WIN_NULL);
  puts("survived");
}

static long peak_mebibytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss >> 10;
}

/* Neither side lists the records one by one, which would take several times their own memory. */
static void many_records(void) {
  enum { count = 1 << 20 };
  static struct {
    short value;
    int location;
  } sent[count], exposed[count];
  memset(sent, 1, sizeof sent);
  memset(exposed, 0, sizeof exposed);
  MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  const long before = peak_mebibytes();
  if (rank == 0) MPI_Put(sent, count, MPI_SHORT_INT, 1, 0, count, MPI_SHORT_INT, window);
  MPI_Win_fence(0, window);
  if (rank == 1) MPI_Get(sent, count, MPI_SHORT_INT, 0, 0, count, MPI_SHORT_INT, window);
  MPI_Win_fence(0, window);
  CHECK(rank == 0 || (exposed[count - 1].value == 0x101 && sent[count - 1].location == 0));
  CHECK(peak_mebibytes() - before < 24);
  MPI_Win_free(&window);
}

static void short_write(void) {
  static char data[3000];
  signal(SIGXFSZ, SIG_IGN);
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(WORLD, argument, MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
  const rlim_t most = 1 << 30;
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most});
  const int code =
      MPI_File_write_at_all(file, (MPI_Offset)most - 4000 + rank * (MPI_Offset)sizeof data, data,
                            sizeof data, MPI_CHAR, MPI_STATUS_IGNORE);
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  puts(text);
  MPI_File_close(&file);
}

enum { piece_count = 200 };
static MPI_File shared_file;

static void* write_and_read(void* letter) {
  char text[piece_count];
  for (int turn = 0; turn < 300; ++turn) {
    memset(text, *(char*)letter, sizeof text);
    MPI_File_write_at(shared_file, 0, text, piece_count, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_read_at(shared_file, 0, text, piece_count, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(memcmp(text, text + 1, piece_count - 1) == 0);
  }
  return NULL;
}

static void threads_share_a_file(void) {
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_CHAR, 0, 2, &spaced);
  MPI_Type_commit(&spaced);
  MPI_File_open(WORLD, argument, MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &shared_file);
  MPI_File_set_errhandler(shared_file, MPI_ERRORS_ARE_FATAL);
  MPI_File_set_view(shared_file, 0, MPI_CHAR, spaced, "native", MPI_INFO_NULL);
  MPI_File_set_atomicity(shared_file, 1);
  pthread_t threads[2];
  for (int each = 0; each < 2; ++each)
    pthread_create(&threads[each], NULL, write_and_read, each == 0 ? "a" : "b");
  for (int turn = 0; turn < 5; ++turn) MPI_File_sync(shared_file);
  for (int each = 0; each < 2; ++each) pthread_join(threads[each], NULL);
  MPI_File_close(&shared_file);
  MPI_Type_free(&spaced);
}

/* Each rank opens the file through its own mount, under the folder that is the argument. */
static void hosts_share_a_page(void) {
  char path[200];
  snprintf(path, sizeof path, "%s/%d/data", argument, rank);
  MPI_File file = MPI_FILE_NULL;
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(WORLD, path, MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
  for (int round = 1; round <= 5; ++round) {
    const int own = 10 * round + rank;
    const MPI_Offset step = sizeof own;
    MPI_File_write_at(file, rank * step, &own, 1, MPI_INT, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_File_write_at(file, (round + 1) * step, &own, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
    int both[2] = {0};
    MPI_Offset bytes = 0;
    MPI_File_read_at(file, 0, both, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_get_size(file, &bytes);
    CHECK(both[0] == 10 * round && both[1] == 10 * round + 1);
    CHECK(bytes == (round + 2) * step);
    MPI_Barrier(WORLD);
  }
  MPI_File_close(&file);
}

static long write_calls(void) {
  long count = -1;
  char line[80];
  FILE* file = fopen("/proc/self/io", "r");
  while (file != NULL && fgets(line, sizeof line, file) != NULL) {
    if (strncmp(line, "syscw:", 6) == 0) count = strtol(line + 6, NULL, 10);
  }
  if (file != NULL) fclose(file);
  return count;
}

/* A record has an int for each rank, and is followed by a gap. All ranks write theirs at once: the
 * last with a call for each int, and the others with one call through a view. Returns how many
 * system calls this rank's writes took. */
static long write_records(const char* path, int count, int is_collective) {
  enum { most = 20000 };
  static int own[most];
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Info_create(&hints);
  if (getenv("SIEVE") != NULL) MPI_Info_set(hints, "romio_ds_write", "enable");
  MPI_File file = MPI_FILE_NULL;
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(WORLD, path, MPI_MODE_WRONLY | MPI_MODE_CREATE, hints, &file);
  MPI_Info_free(&hints);
  const MPI_Offset record_ints = size + 1;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, record_ints * (MPI_Aint)sizeof(int), &column);
  MPI_Type_commit(&column);
  const int has_view = is_collective || rank < size - 1;
  MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, has_view ? column : MPI_INT,
                    "native", MPI_INFO_NULL);
  MPI_Type_free(&column);

  for (int index = 0; index < count; ++index) own[index] = 1 + index * size + rank;
  const long before = write_calls();
  if (is_collective) {
    MPI_File_write_at_all(file, 0, own, count, MPI_INT, MPI_STATUS_IGNORE);
  } else {
    /* Many calls, so that those of different ranks overlap in time. */
    const int step = has_view ? 100 : 1;
    for (int first = 0; first < count; first += step) {
      MPI_File_write_at(file, has_view ? first : first * record_ints, own + first, step, MPI_INT,
                        MPI_STATUS_IGNORE);
    }
  }
  const long calls = write_calls() - before;
  MPI_File_close(&file);

  static int written[4 * most];
  MPI_Status status;
  int found = 0;
  MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_read(file, written, 4 * most, MPI_INT, &status);
  MPI_File_close(&file);
  MPI_Get_count(&status, MPI_INT, &found);
  CHECK(found == count * record_ints - 1);
  for (int index = 0; index < found; ++index) {
    const MPI_Offset owner = index % record_ints;
    CHECK(written[index] == (owner == size ? 0 : 1 + index / record_ints * size + owner));
  }
  return calls;
}

static void independent_records(void) {
  const long calls = write_records(argument, 20000, 0);
  CHECK(rank == size - 1 || calls < 1000);
}

static void collective_records(void) { CHECK(write_records(argument, 20000, 1) < 1000); }

static void records_from_two_hosts(void) {
  char path[200];
  snprintf(path, sizeof path, "%s/%d/records%s", argument, rank % 2,
           getenv("SIEVE") ? "-sieved" : "");
  write_records(path, 400, 0);
}

static void strided_write_past_a_limit(void) {
  static char data[4000];
  signal(SIGXFSZ, SIG_IGN);
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_CHAR, 0, 2, &spaced);
  MPI_Type_commit(&spaced);
  MPI_File file = MPI_FILE_NULL;
  MPI_File_open(WORLD, argument, MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
  const rlim_t most = 1 << 30;
  MPI_File_set_view(file, (MPI_Offset)most - 100, MPI_CHAR, spaced, "native", MPI_INFO_NULL);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){most, most});
  CHECK(class_of(MPI_File_write(file, data, sizeof data, MPI_CHAR, MPI_STATUS_IGNORE)) ==
        MPI_ERR_IO);
  MPI_File_close(&file);
  MPI_Type_free(&spaced);
}

int main(int argc, char** argv) {
  const struct Scenario table[] = {SCENARIO(busy_target),
                                   SCENARIO(locks_cross),
                                   SCENARIO(holder_dies),
                                   SCENARIO(short_write),
                                   SCENARIO(threads_share_a_file),
                                   SCENARIO(hosts_share_a_page),
                                   SCENARIO(many_records),
                                   SCENARIO(independent_records),
                                   SCENARIO(collective_records),
                                   SCENARIO(records_from_two_hosts),
                                   SCENARIO(strided_write_past_a_limit)};
  return run_scenario(table, sizeof table / sizeof table[0], argc, argv);
}
