/* Rank 0 sends bursts to rank 1, which is on another node: bursts SCENARIO [FILE] */
#define _GNU_SOURCE
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include "scenario_table.h"

enum { burst_length = 200, large_count = 1 << 19 };

static atomic_int write_count;

/* These two stand in for the C library's, to count the calls. */
ssize_t send(int socket, const void* bytes, size_t count, int flags) {
  ++write_count;
  return syscall(SYS_sendto, socket, bytes, count, flags, NULL, 0);
}

ssize_t sendmsg(int socket, const void* message, int flags) {
  ++write_count;
  return syscall(SYS_sendmsg, socket, message, flags);
}

static int values[burst_length];
static MPI_Request requests[burst_length];

static void send_burst(int blocks) {
  for (int index = 0; index < burst_length; ++index) {
    values[index] = index;
    requests[index] = MPI_REQUEST_NULL;
    if (blocks) {
      MPI_Send(&values[index], 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
      MPI_Isend(&values[index], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[index]);
    }
  }
}

static void receive_burst(void) {
  for (int index = 0; index < burst_length; ++index) {
    MPI_Recv(&values[index], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(values[index] == index);
  }
}

/* A busy machine may break up any one burst, so the best of many counts. */
static void share_system_calls(void) {
  for (int blocks = 0; blocks < 2; ++blocks) {
    int fewest = burst_length;
    for (int round = 0; round < 50; ++round) {
      MPI_Barrier(MPI_COMM_WORLD);
      const int before = write_count;
      rank == 0 ? send_burst(blocks) : receive_burst();
      if (rank == 0) MPI_Waitall(burst_length, requests, MPI_STATUSES_IGNORE);
      if (write_count - before < fewest) fewest = write_count - before;
    }
    CHECK(rank == 1 || (fewest > 0 && fewest < burst_length / 10));
  }
}

static void await_file(void) {
  while (unlink(argument) != 0) continue;
}

static void make_file(void) { CHECK(fclose(fopen(argument, "w")) == 0); }

/* Rank 0 makes no MPI call until rank 1 has had everything, and has made the file. */
static void arrive_while_the_sender_computes(void) {
  static int large[large_count];
  for (int round = 0; round < 6; ++round) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    const int count = round < 3 ? 0 : large_count;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
      large[large_count - 1] = round;
      MPI_Isend(large, count, MPI_INT, 1, 1, MPI_COMM_WORLD, &request);
      send_burst(count == 0 && round % 2 == 0);
      await_file();
      MPI_Waitall(burst_length, requests, MPI_STATUSES_IGNORE);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      receive_burst();
      MPI_Recv(large, count, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(count == 0 || large[large_count - 1] == round);
      make_file();
    }
  }
}

/* Packing a column of a fresh matrix takes a page fault for each number, and so outlasts a hold. */
static void arrive_after_slow_packing(void) {
  enum { rows = 4096, row_length = 512 };
  MPI_Datatype column;
  MPI_Type_vector(rows, 1, row_length, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  for (int round = 0; round < 12; ++round) {
    const size_t bytes = sizeof(double) * rows * row_length;
    double* matrix = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
      for (int index = 0; index < round; ++index)
        MPI_Send(&index, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
      MPI_Send(matrix, 1, column, 1, 1, MPI_COMM_WORLD);
      await_file();
    } else {
      for (int index = 0; index < round; ++index)
        MPI_Recv(values, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      MPI_Recv(matrix, rows, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      make_file();
    }
    munmap(matrix, bytes);
  }
  MPI_Type_free(&column);
}

/* Run it where rank 1 can stage 4 MiB. Rank 2 fills that, so rank 0's payload is dropped. */
static void arrive_after_an_overflow(void) {
  static char data[3 << 20];
  MPI_Request request;
  for (int sender = 2; sender >= 0; sender -= 2) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == sender) MPI_Isend(data, sizeof data, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    /* This follows the whole payload down the socket. */
    if (rank == sender) MPI_Ssend(NULL, 0, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_CHAR, sender, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  for (int sender = 2; sender >= 0; sender -= 2) {
    if (rank == sender) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
      MPI_Recv(data, sizeof data, MPI_CHAR, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Isend(data, 100000, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
    await_file();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else if (rank == 1) {
    MPI_Recv(data, 100000, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    make_file();
  }
}

int main(int argc, char** argv) {
  static const struct Scenario table[] = {
      SCENARIO(share_system_calls), SCENARIO(arrive_while_the_sender_computes),
      SCENARIO(arrive_after_slow_packing), SCENARIO(arrive_after_an_overflow)};
  return run_scenario(table, sizeof table / sizeof *table, argc, argv);
}
