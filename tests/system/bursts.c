/* Rank 0 sends bursts to rank 1, which is on another node: bursts SCENARIO [FILE] */
#define _GNU_SOURCE
#include <stdatomic.h>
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
      while (unlink(argument) != 0) continue;
      MPI_Waitall(burst_length, requests, MPI_STATUSES_IGNORE);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      receive_burst();
      MPI_Recv(large, count, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      CHECK(count == 0 || large[large_count - 1] == round);
      CHECK(fclose(fopen(argument, "w")) == 0);
    }
  }
}

int main(int argc, char** argv) {
  static const struct Scenario table[] = {SCENARIO(share_system_calls),
                                          SCENARIO(arrive_while_the_sender_computes)};
  return run_scenario(table, sizeof table / sizeof *table, argc, argv);
}
