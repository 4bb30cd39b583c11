/* One-sided calls, by rank 0 on the window of rank 1. */
#include "data.h"

/* These have a window from MPI_Win_allocate, which starts as `initial`, and flush each call. */

static const Ramp initial = {1e9, 1};

static void prepare_window(Work* work) {
  double* base = NULL;
  MPI_Win_allocate((MPI_Aint)sizeof(double) * work->count, sizeof(double), MPI_INFO_NULL,
                   MPI_COMM_WORLD, (void*)&base, &work->window);
  fill(base, work->count, initial);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, work->window);
  MPI_Win_lock_all(0, work->window);
  work->is_locked = true;
}

static void read_window(Work* work, Ramp expected) {
  if (work->rank != 0) return;
  MPI_Get(work->output, work->count, MPI_DOUBLE, 1, 0, work->count, MPI_DOUBLE, work->window);
  MPI_Win_flush(1, work->window);
  read_block(work, 0, expected);
}

static int get(Work* work) {
  read_window(work, initial);
  return 1;
}

static int put(Work* work) {
  if (work->rank != 0) return 1;
  write_block(work, 0);
  MPI_Put(work->input, work->count, MPI_DOUBLE, 1, 0, work->count, MPI_DOUBLE, work->window);
  MPI_Win_flush(1, work->window);
  return 1;
}

static void check_put(Work* work) { read_window(work, ramp_of(work, 0, 0)); }

static int accumulate(Work* work) {
  if (work->rank != 0) return 1;
  write_block(work, 0);
  MPI_Accumulate(work->input, work->count, MPI_DOUBLE, 1, 0, work->count, MPI_DOUBLE, MPI_SUM,
                 work->window);
  MPI_Win_flush(1, work->window);
  work->accumulated += ramp_of(work, 0, 0).first;
  return 1;
}

static void check_accumulate(Work* work) {
  read_window(work, (Ramp){initial.first + work->accumulated, initial.step + work->turn});
}

static int fetch_and_op(Work* work) {
  if (work->rank != 0) return 1;
  const double one = 1;
  MPI_Fetch_and_op(&one, work->output, MPI_DOUBLE, 1, 0, MPI_SUM, work->window);
  MPI_Win_flush(1, work->window);
  if (*work->output != initial.first + work->turn) work->went_wrong = true;
  return 1;
}

/* The call takes only integers, so it is given the bits of doubles. */
static int compare_and_swap(Work* work) {
  if (work->rank != 0) return 1;
  const double expected = initial.first + work->turn;
  const double desired = expected + 1;
  MPI_Compare_and_swap(&desired, &expected, work->output, MPI_INT64_T, 1, 0, work->window);
  MPI_Win_flush(1, work->window);
  if (*work->output != expected) work->went_wrong = true;
  return 1;
}

/* These move an array of records to or from a window from MPI_Win_create, and then fence. Their
 * size includes the padding. */

typedef struct {
  int key;
  double value;
} Record;

static int record_count(const Work* work) { return (work->count + 1) / 2; }

static void prepare_records(Work* work, double* exposed) {
  const int lengths[] = {1, 1};
  const MPI_Aint offsets[] = {offsetof(Record, key), offsetof(Record, value)};
  const MPI_Datatype members[] = {MPI_INT, MPI_DOUBLE};
  MPI_Type_create_struct(2, lengths, offsets, members, &work->type);
  MPI_Type_commit(&work->type);
  MPI_Win_create(exposed, (MPI_Aint)sizeof(Record) * record_count(work), 1, MPI_INFO_NULL,
                 MPI_COMM_WORLD, &work->window);
  MPI_Win_fence(0, work->window);
}

static void prepare_put_records(Work* work) { prepare_records(work, work->output); }
static void prepare_get_records(Work* work) { prepare_records(work, work->input); }

static void write_records(Work* work) {
  Record* records = (Record*)work->input;
  const int count = work->writes_input ? record_count(work) : 0;
  const int first = work->version & 0xFFFFF;
  for (int index = 0; index < count; ++index) {
    records[index].key = first + index;
    records[index].value = first - index;
  }
}

static void read_records(Work* work) {
  const Record* records = (const Record*)work->output;
  const int count = work->reads_output ? record_count(work) : 0;
  const int first = work->version & 0xFFFFF;
  int wrong = 0;
  for (int index = 0; index < count; ++index) {
    wrong |= (records[index].key != first + index) | (records[index].value != first - index);
  }
  if (wrong) work->went_wrong = true;
}

static int put_records(Work* work) {
  const int count = record_count(work);
  if (work->rank == 0) write_records(work);
  MPI_Win_fence(0, work->window);
  if (work->rank == 0) {
    MPI_Put(work->input, count, work->type, 1, 0, count, work->type, work->window);
  }
  MPI_Win_fence(0, work->window);
  if (work->rank == 1) read_records(work);
  return 1;
}

static int get_records(Work* work) {
  const int count = record_count(work);
  if (work->rank == 1) write_records(work);
  MPI_Win_fence(0, work->window);
  if (work->rank == 0) {
    MPI_Get(work->output, count, work->type, 1, 0, count, work->type, work->window);
  }
  MPI_Win_fence(0, work->window);
  if (work->rank == 0) read_records(work);
  return 1;
}

const Case window_cases[] = {
    {"put", one_block, one_block, put, prepare_window, check_put},
    {"get", one_block, one_block, get, prepare_window},
    {"accumulate", one_block, one_block, accumulate, prepare_window, check_accumulate},
    {"fetch-and-op", one_block, one_block, fetch_and_op, prepare_window},
    {"compare-and-swap", one_block, one_block, compare_and_swap, prepare_window},
    {"put-records", two_blocks, two_blocks, put_records, prepare_put_records},
    {"get-records", two_blocks, two_blocks, get_records, prepare_get_records},
    {NULL},
};
