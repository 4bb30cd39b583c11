/* Messages, between ranks 0 and 1. */
#include "data.h"

static void signal_from(int sender, const Work* work) {
  if (work->rank == sender) {
    MPI_Send(NULL, 0, MPI_BYTE, 1 - sender, tag_count, MPI_COMM_WORLD);
  } else {
    MPI_Recv(NULL, 0, MPI_BYTE, sender, tag_count, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static int ping_pong(Work* work) {
  for (int sender = 0; work->rank < 2 && sender < 2; ++sender) {
    if (work->rank == sender) {
      write_block(work, 0);
      MPI_Send(work->input, work->count, MPI_DOUBLE, 1 - sender, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(work->output, work->count, MPI_DOUBLE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      read_block(work, 0, ramp_of(work, sender, 0));
    }
  }
  return 2;
}

/* Ping-pong of every second float. Its size leaves out the gaps. */
static void prepare_strided(Work* work) {
  MPI_Type_vector(2 * work->count, 1, 2, MPI_FLOAT, &work->type);
  MPI_Type_commit(&work->type);
}

/* The gaps are written too, and must not arrive. */
static void write_floats(Work* work) {
  float* floats = (float*)work->input;
  const int first = 1 + (work->version & 0xFFFF);
  const int count = 4 * work->count;
  for (int index = 0; index < count; ++index) floats[index] = (float)(first + index);
}

static void read_floats(Work* work) {
  const float* floats = (const float*)work->output;
  const int first = 1 + (work->version & 0xFFFF);
  const int count = 4 * work->count;
  int wrong = 0;
  for (int index = 0; index < count; ++index) {
    const int mask = (index & 1) - 1; /* Zero in a gap. A branch would not be vectorised. */
    wrong |= floats[index] != (float)((first + index) & mask);
  }
  if (wrong) work->went_wrong = true;
}

static int strided(Work* work) {
  for (int sender = 0; work->rank < 2 && sender < 2; ++sender) {
    if (work->rank == sender) {
      if (work->writes_input) write_floats(work);
      MPI_Send(work->input, 1, work->type, 1 - sender, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(work->output, 1, work->type, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (work->reads_output) read_floats(work);
    }
  }
  return 2;
}

/* GCC takes MPICH's MPI_STATUSES_IGNORE for an array that is too short, unless it is hidden. */
static MPI_Status* volatile const no_statuses = MPI_STATUSES_IGNORE;

static void start_send(Work* work, int number, int tag, MPI_Request* request) {
  write_block(work, number);
  MPI_Isend(block_of(work->input, number, work), work->count, MPI_DOUBLE, 1, tag, MPI_COMM_WORLD,
            request);
}

/* Many sends in flight, each of a block of its own, and then an acknowledgement. */
static int stream(Work* work) {
  const int send_count = sends_in_flight(work);
  if (work->rank > 1) return send_count;
  MPI_Request requests[most_in_flight];
  for (int number = 0; number < send_count; ++number) {
    if (work->rank == 0) {
      start_send(work, number, 0, &requests[number]);
    } else {
      MPI_Irecv(block_of(work->output, number, work), work->count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD,
                &requests[number]);
    }
  }
  MPI_Waitall(send_count, requests, no_statuses);
  for (int number = 0; work->rank == 1 && number < send_count; ++number) {
    read_block(work, number, ramp_of(work, 0, number));
  }
  signal_from(1, work);
  return send_count;
}

/* All the messages wait, and the last is received first: the worst order for a list. */
static int reverse(Work* work) {
  static MPI_Request requests[tag_count];
  if (work->rank > 1) return tag_count;
  for (int tag = 0; work->rank == 0 && tag < tag_count; ++tag) {
    start_send(work, tag, tag, &requests[tag]);
  }
  signal_from(0, work);
  for (int tag = tag_count - 1; work->rank == 1 && tag >= 0; --tag) {
    MPI_Recv(block_of(work->output, tag, work), work->count, MPI_DOUBLE, 0, tag, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    read_block(work, tag, ramp_of(work, 0, tag));
  }
  if (work->rank == 0) MPI_Waitall(tag_count, requests, no_statuses);
  signal_from(1, work);
  return tag_count;
}

const Case message_cases[] = {
    {"ping-pong", one_block, one_block, ping_pong},
    {"strided", two_blocks, two_blocks, strided, prepare_strided},
    {"stream", block_per_send, block_per_send, stream},
    {"reverse", block_per_tag, block_per_tag, reverse},
    {NULL},
};
