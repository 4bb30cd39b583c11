#define _POSIX_C_SOURCE 200809L
#include "cases.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { most_in_flight = 64, tag_count = 10000 };

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Fewer for large messages, so that their buffers stay within 64 MiB. */
static int sends_in_flight(const Work* work) {
  const int fitting = (64 << 20) / (int)sizeof(double) / work->count;
  return fitting > most_in_flight ? most_in_flight : fitting > 0 ? fitting : 1;
}

size_t bytes_of(Room room, const Work* work) {
  const int blocks[] = {[one_block] = 1,
                        [two_blocks] = 2,
                        [block_per_rank] = work->rank_count,
                        [block_per_send] = sends_in_flight(work),
                        [block_per_tag] = tag_count};
  return (size_t)blocks[room] * (size_t)work->count * sizeof(double);
}

static double* block_of(double* buffer, int number, const Work* work) {
  return buffer + (size_t)number * (size_t)work->count;
}

/* Values count up through a block, from a first one that tells its owner and its number. */

static double first_value(int owner, int number) { return 1e9 * (1 + owner) + 1e4 * number; }

static void fill(double* block, int count, double first) {
  for (int index = 0; index < count; ++index) block[index] = first + index;
}

/* It has no early exit, so that it compiles to vector instructions. */
static bool holds(const double* block, int count, double first, double step) {
  long wrong = 0;
  for (int index = 0; index < count; ++index) wrong += block[index] != first + step * index;
  return wrong == 0;
}

static bool received(const Work* work, int place, int owner, int number) {
  return holds(block_of(work->output, place, work), work->count, first_value(owner, number), 1);
}

static void fill_blocks(Work* work, int block_count) {
  for (int number = 0; number < block_count; ++number) {
    fill(block_of(work->input, number, work), work->count, first_value(work->rank, number));
  }
}

static void fill_one(Work* work) { fill_blocks(work, 1); }
static void fill_per_rank(Work* work) { fill_blocks(work, work->rank_count); }
static void fill_per_tag(Work* work) { fill_blocks(work, tag_count); }

/* Messages, between ranks 0 and 1. */

static void signal_from(int sender, const Work* work) {
  if (work->rank == sender) {
    MPI_Send(NULL, 0, MPI_BYTE, 1 - sender, tag_count, MPI_COMM_WORLD);
  } else {
    MPI_Recv(NULL, 0, MPI_BYTE, sender, tag_count, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static int there_and_back(Work* work, int count, MPI_Datatype type) {
  if (work->rank == 0) MPI_Send(work->input, count, type, 1, 0, MPI_COMM_WORLD);
  if (work->rank < 2) {
    MPI_Recv(work->output, count, type, 1 - work->rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (work->rank == 1) MPI_Send(work->input, count, type, 0, 0, MPI_COMM_WORLD);
  return 2;
}

static int ping_pong(Work* work) { return there_and_back(work, work->count, MPI_DOUBLE); }

static bool check_ping_pong(const Work* work) {
  return work->rank > 1 || received(work, 0, 1 - work->rank, 0);
}

/* Ping-pong of every second float. Its size leaves out the gaps. */
static void prepare_strided(Work* work) {
  float* floats = (float*)work->input;
  for (int index = 0; index < 4 * work->count; ++index) floats[index] = (float)(1 + index);
  MPI_Type_vector(2 * work->count, 1, 2, MPI_FLOAT, &work->strided);
  MPI_Type_commit(&work->strided);
}

static int strided(Work* work) { return there_and_back(work, 1, work->strided); }

static bool check_strided(const Work* work) {
  const float* floats = (const float*)work->output;
  for (int index = 0; work->rank < 2 && index < 4 * work->count; index += 2) {
    if (floats[index] != (float)(1 + index) || floats[index + 1] != 0) return false;
  }
  return true;
}

/* GCC takes MPICH's MPI_STATUSES_IGNORE for an array that is too short, unless it is hidden. */
static MPI_Status* volatile const no_statuses = MPI_STATUSES_IGNORE;

/* Many sends in flight, each to a block of its own, and then an acknowledgement. */
static int stream(Work* work) {
  const int send_count = sends_in_flight(work);
  if (work->rank > 1) return send_count;
  MPI_Request requests[most_in_flight];
  for (int number = 0; number < send_count; ++number) {
    if (work->rank == 0) {
      MPI_Isend(work->input, work->count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &requests[number]);
    } else {
      MPI_Irecv(block_of(work->output, number, work), work->count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD,
                &requests[number]);
    }
  }
  MPI_Waitall(send_count, requests, no_statuses);
  signal_from(1, work);
  return send_count;
}

static bool check_stream(const Work* work) {
  for (int place = 0; work->rank == 1 && place < sends_in_flight(work); ++place) {
    if (!received(work, place, 0, 0)) return false;
  }
  return true;
}

/* All the messages wait, and the last is received first: the worst order for a list. */
static int reverse(Work* work) {
  static MPI_Request requests[tag_count];
  if (work->rank > 1) return tag_count;
  for (int tag = 0; work->rank == 0 && tag < tag_count; ++tag) {
    MPI_Isend(block_of(work->input, tag, work), work->count, MPI_DOUBLE, 1, tag, MPI_COMM_WORLD,
              &requests[tag]);
  }
  signal_from(0, work);
  for (int tag = tag_count - 1; work->rank == 1 && tag >= 0; --tag) {
    MPI_Recv(block_of(work->output, tag, work), work->count, MPI_DOUBLE, 0, tag, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  }
  if (work->rank == 0) MPI_Waitall(tag_count, requests, no_statuses);
  signal_from(1, work);
  return tag_count;
}

static bool check_reverse(const Work* work) {
  for (int tag = 0; work->rank == 1 && tag < tag_count; ++tag) {
    if (!received(work, tag, 0, tag)) return false;
  }
  return true;
}

/* Collectives. */

static bool check_as_it_went(const Work* work) { return !work->went_wrong; }

static int barrier(Work* work) {
  (void)work;
  MPI_Barrier(MPI_COMM_WORLD);
  return 1;
}

/* As in a real program, the input is new and the output is read. Those two loops are left out of
 * the time, unless they are so short that reading the clock would add more than they do, or
 * ranks share cores and so would run in them. */
static int allreduce(Work* work) {
  const bool stops_clock = work->count > 64 && work->rank_count == 2;
  const double ranks = work->rank_count;
  const double writing = stops_clock ? now() : 0;
  fill(work->input, work->count, work->turn + work->rank);
  const double written = stops_clock ? now() : 0;
  MPI_Allreduce(work->input, work->output, work->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  const double reading = stops_clock ? now() : 0;
  const double first_sum = ranks * work->turn + ranks * (ranks - 1) / 2;
  if (!holds(work->output, work->count, first_sum, ranks)) work->went_wrong = true;
  if (stops_clock) work->untimed_seconds += (written - writing) + (now() - reading);
  return 1;
}

/* The root moves, or it would run ahead and we would time a stream. */
static int broadcast(Work* work) {
  for (int root = 0; root < work->rank_count; ++root) {
    double* buffer = work->rank == root ? work->input : work->output;
    MPI_Bcast(buffer, work->count, MPI_DOUBLE, root, MPI_COMM_WORLD);
  }
  return work->rank_count;
}

static bool check_broadcast(const Work* work) {
  const int last = work->rank_count - 1;
  return received(work, 0, work->rank == last ? last - 1 : last, 0);
}

static bool received_from_all(const Work* work, int number) {
  for (int owner = 0; owner < work->rank_count; ++owner) {
    if (!received(work, owner, owner, number)) return false;
  }
  return true;
}

static int allgather(Work* work) {
  MPI_Allgather(work->input, work->count, MPI_DOUBLE, work->output, work->count, MPI_DOUBLE,
                MPI_COMM_WORLD);
  return 1;
}

static bool check_allgather(const Work* work) { return received_from_all(work, 0); }

static int alltoall(Work* work) {
  MPI_Alltoall(work->input, work->count, MPI_DOUBLE, work->output, work->count, MPI_DOUBLE,
               MPI_COMM_WORLD);
  return 1;
}

static bool check_alltoall(const Work* work) { return received_from_all(work, work->rank); }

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

/* One-sided: rank 0 reaches into the window of rank 1, and flushes each access. */

static void prepare_window(Work* work) {
  double* base = NULL;
  MPI_Win_allocate((MPI_Aint)bytes_of(one_block, work), sizeof(double), MPI_INFO_NULL,
                   MPI_COMM_WORLD, (void*)&base, &work->window);
  fill_one(work);
  memcpy(base, work->input, bytes_of(one_block, work));
  MPI_Win_fence(MPI_MODE_NOSUCCEED, work->window);
  MPI_Win_lock_all(0, work->window);
}

static int put(Work* work) {
  if (work->rank != 0) return 1;
  MPI_Put(work->input, work->count, MPI_DOUBLE, 1, 0, work->count, MPI_DOUBLE, work->window);
  MPI_Win_flush(1, work->window);
  return 1;
}

static int get_from(const Work* work) {
  if (work->rank != 0) return 1;
  MPI_Get(work->output, work->count, MPI_DOUBLE, 1, 0, work->count, MPI_DOUBLE, work->window);
  MPI_Win_flush(1, work->window);
  return 1;
}

static int get(Work* work) { return get_from(work); }

static bool check_put(const Work* work) {
  get_from(work);
  return work->rank != 0 || received(work, 0, 0, 0);
}

static bool check_get(const Work* work) { return work->rank != 0 || received(work, 0, 1, 0); }

static int fetch_and_op(Work* work) {
  if (work->rank != 0) return 1;
  const double one = 1;
  MPI_Fetch_and_op(&one, work->output, MPI_DOUBLE, 1, 0, MPI_SUM, work->window);
  MPI_Win_flush(1, work->window);
  if (*work->output != first_value(1, 0) + work->turn) work->went_wrong = true;
  return 1;
}

/* A collective write of each rank's block, in pieces that take turns with the other ranks'. */

enum { piece_count = 8 }; /* Of doubles. */

static void prepare_file(Work* work) {
  int number = getpid();
  MPI_Bcast(&number, 1, MPI_INT, 0, MPI_COMM_WORLD);
  char path[64];
  snprintf(path, sizeof path, "/tmp/mpi-benchmark-%d", number);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(MPI_COMM_WORLD, path,
                MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &work->file);
  MPI_Type_vector(work->count / piece_count + 1, piece_count, piece_count * work->rank_count,
                  MPI_DOUBLE, &work->strided);
  MPI_Type_commit(&work->strided);
  MPI_File_set_view(work->file, (MPI_Offset)sizeof(double) * piece_count * work->rank, MPI_DOUBLE,
                    work->strided, "native", MPI_INFO_NULL);
  fill_one(work);
}

static int write_all(Work* work) {
  MPI_File_write_at_all(work->file, 0, work->input, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  return 1;
}

static bool check_write_all(const Work* work) {
  MPI_File_read_at_all(work->file, 0, work->output, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  return received(work, 0, work->rank, 0);
}

const Case* case_named(const char* name) {
  static const Case cases[] = {
      {"ping-pong", one_block, one_block, fill_one, ping_pong, check_ping_pong},
      {"strided", two_blocks, two_blocks, prepare_strided, strided, check_strided},
      {"stream", one_block, block_per_send, fill_one, stream, check_stream},
      {"reverse", block_per_tag, block_per_tag, fill_per_tag, reverse, check_reverse},
      {"barrier", one_block, one_block, NULL, barrier, check_as_it_went},
      {"allreduce", one_block, one_block, fill_one, allreduce, check_as_it_went},
      {"broadcast", one_block, one_block, fill_one, broadcast, check_broadcast},
      {"allgather", one_block, block_per_rank, fill_one, allgather, check_allgather},
      {"alltoall", block_per_rank, block_per_rank, fill_per_rank, alltoall, check_alltoall},
      {"comm-split", one_block, one_block, NULL, comm_split, check_as_it_went},
      {"put", one_block, one_block, prepare_window, put, check_put},
      {"get", one_block, one_block, prepare_window, get, check_get},
      {"fetch-and-op", one_block, one_block, prepare_window, fetch_and_op, check_as_it_went},
      {"write-all", one_block, one_block, prepare_file, write_all, check_write_all},
  };
  for (size_t index = 0; index < sizeof cases / sizeof *cases; ++index) {
    if (strcmp(name, cases[index].name) == 0) return &cases[index];
  }
  return NULL;
}
