/* Programs that lose ranks, for test_survival.py. */
#include <mpi-ext.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "scenario_table.h"

#define WORLD MPI_COMM_WORLD
#define FAILS(call) CHECK((call) == MPIX_ERR_PROC_FAILED)

/* So large that a send must wait for its receiver. */
enum { large_count = 1 << 18 };
static int large[large_count];

static int size_of(MPI_Group group) {
  int count = 0;
  MPI_Group_size(group, &count);
  return count;
}

/* On 4 ranks, of which rank 1 dies. */
static void every_call(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  MPI_Comm pair = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(WORLD, rank / 2, 0, &pair);
  MPI_Intercomm_create(pair, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter);
  int value = rank;
  int flag = 1;
  MPI_Request wildcard = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &wildcard);
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  if (rank == 2) MPI_Bsend(large, large_count, MPI_INT, 1, 0, WORLD);
  MPIX_Comm_agree(WORLD, &flag);
  if (rank == 1) {
    usleep(100000);
    raise(SIGKILL);
  }

  FAILS(MPI_Send(large, large_count, MPI_INT, 1, 0, WORLD));
  FAILS(MPI_Recv(large, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
  FAILS(MPI_Recv(large, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE));
  FAILS(MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE));
  FAILS(MPI_Barrier(WORLD));
  CHECK((MPI_Barrier(pair) == MPI_SUCCESS) == (rank >= 2));
  if (rank == 0)
    CHECK(class_of(MPI_Wait(&wildcard, MPI_STATUS_IGNORE)) == MPIX_ERR_PROC_FAILED_PENDING);
  MPI_Request flush = MPI_REQUEST_NULL;
  MPI_Buffer_iflush(&flush);
  CHECK(MPI_Wait(&flush, MPI_STATUS_IGNORE) == (rank == 2 ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS));
  MPI_Request both[2];
  MPI_Status statuses[2];
  MPI_Irecv(large, 1, MPI_INT, rank, 8, WORLD, &both[0]);
  MPI_Irecv(large, 1, MPI_INT, 1, 8, WORLD, &both[1]);
  CHECK(MPI_Waitall(2, both, statuses) == MPI_ERR_IN_STATUS);
  CHECK(statuses[0].MPI_ERROR == MPI_ERR_PENDING && statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED);
  flag = ~(1 << rank);
  FAILS(MPIX_Comm_agree(WORLD, &flag));
  CHECK(flag == ~13);

  MPI_Group lost = MPI_GROUP_NULL;
  MPIX_Comm_failure_get_acked(WORLD, &lost);
  CHECK(size_of(lost) == 0);
  MPIX_Comm_get_failed(WORLD, &lost);
  CHECK(size_of(lost) == 1);
  int count = 0;
  rank == 0 ? MPIX_Comm_failure_ack(WORLD) : MPIX_Comm_ack_failed(WORLD, size, &count);
  MPIX_Comm_ack_failed(WORLD, 0, &count);
  CHECK(count == 1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPIX_Comm_iagree(WORLD, &flag, &request);
  CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  if (rank == 3) CHECK(MPI_Send(&rank, 1, MPI_INT, 0, 4, WORLD) == MPI_SUCCESS);
  if (rank == 0) CHECK(MPI_Wait(&wildcard, MPI_STATUS_IGNORE) == MPI_SUCCESS && value == 3);

  MPI_Comm left = MPI_COMM_NULL;
  if (rank == 0) {
    usleep(100000);
    MPIX_Comm_revoke(WORLD);
  } else if (rank == 2) {
    CHECK(MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 0, 0, &left) == MPIX_ERR_REVOKED);
  } else {
    MPI_Group two = MPI_GROUP_NULL;
    MPI_Comm_group(WORLD, &two);
    MPI_Group_incl(two, 2, (const int[]){0, 3}, &two);
    CHECK(MPI_Comm_create_group(WORLD, two, 0, &left) == MPIX_ERR_REVOKED);
  }
  CHECK(class_of(MPI_Recv(large, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE)) == MPIX_ERR_REVOKED);
  MPIX_Comm_is_revoked(WORLD, &flag);
  CHECK(flag);
  MPIX_Comm_shrink(WORLD, &left);
  CHECK(MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, left) == MPI_SUCCESS && value == 5);
  MPIX_Comm_shrink(inter, &left);
  flag = rank < 2 ? 6 : 3;
  CHECK(MPIX_Comm_agree(left, &flag) == MPI_SUCCESS && flag == (rank < 2 ? 3 : 6));
  CHECK(MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, left) == MPI_SUCCESS &&
        value == (rank < 2 ? 5 : 0));
  puts("survived");
}

/* Neither a message that has been claimed nor a leader's bridge may keep a rank from recovery. */
static void revokes_midway(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Comm_split(WORLD, rank / 2, 0, &half);
  MPI_Message message = MPI_MESSAGE_NULL;
  if (rank == 0) {
    CHECK(MPI_Send(large, large_count, MPI_INT, 1, 0, copy) == MPIX_ERR_REVOKED);
    CHECK(MPI_Intercomm_create(half, 0, WORLD, 2, 0, &copy) == MPIX_ERR_REVOKED);
  } else if (rank == 1) {
    MPI_Mprobe(0, 0, copy, &message, MPI_STATUS_IGNORE);
    MPIX_Comm_revoke(copy);
    usleep(200000);
    MPIX_Comm_revoke(half);
  }
  MPI_Barrier(WORLD);
  if (rank == 1)
    CHECK(MPI_Mrecv(large, large_count, MPI_INT, &message, MPI_STATUS_IGNORE) == MPIX_ERR_REVOKED);
}

/* Sums, agrees and shrinks, over and over, and checks whatever succeeds. */
static void churn(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm comm = WORLD;
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(WORLD, &world);
  const double end = MPI_Wtime() + 0.15;
  for (int step = 0, goes_on = 1; goes_on; ++step) {
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm_group(comm, &group);
    int expected = 0;
    for (int member = 0, in_world = 0; member < size_of(group); ++member) {
      MPI_Group_translate_ranks(group, 1, &member, world, &in_world);
      expected += 1 << in_world;
    }
    MPI_Group_free(&group);
    const int count = step % 4 == 0 ? 1 << 15 : 2;
    for (int index = 0; index < count; ++index) large[index] = 1 << rank;
    const int error = MPI_Allreduce(MPI_IN_PLACE, large, count, MPI_INT, MPI_SUM, comm);
    for (int index = 0; index < count && error == MPI_SUCCESS; ++index)
      CHECK(large[index] == expected);
    if (error != MPI_SUCCESS) MPIX_Comm_revoke(comm);
    goes_on = MPI_Wtime() < end;
    MPIX_Comm_agree(comm, &goes_on);
    MPI_Comm left = MPI_COMM_NULL;
    CHECK(MPIX_Comm_shrink(comm, &left) == MPI_SUCCESS);
    if (comm != WORLD) MPI_Comm_free(&comm);
    comm = left;
    if (!goes_on) printf("ended at step %d with %d\n", step, expected);
  }
}

/* The last rank dies, if the argument says so, or computes. The others say how their wait ends. */
static void waits(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Barrier(WORLD);
  puts("ready");
  fflush(stdout);
  if (rank == size - 1) {
    argument[0] == 'd' ? raise(SIGKILL) : (int)sleep((unsigned)strtol(argument, NULL, 10));
    for (int other = 0; other < rank; ++other) MPI_Send(large, 1, MPI_INT, other, 0, WORLD);
    return;
  }
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(MPI_Recv(large, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE), text,
                   &length);
  puts(text);
  fflush(stdout);
}

/* Rank DOOMED dies DOOM_AFTER microseconds from now, whatever it is doing. */
static void plan_death(void) {
  const char* doomed = getenv("DOOMED");
  const char* own = getenv("PMIX_RANK");
  const char* delay = getenv("DOOM_AFTER");
  if (doomed == NULL || own == NULL || delay == NULL || strcmp(doomed, own) != 0) return;
  const struct itimerval timer = {.it_value = {.tv_usec = strtol(delay, NULL, 10)}};
  setitimer(ITIMER_REAL, &timer, NULL);
}

int main(int argc, char** argv) {
  plan_death();
  const struct Scenario table[] = {SCENARIO(every_call), SCENARIO(revokes_midway), SCENARIO(churn),
                                   SCENARIO(waits)};
  return run_scenario(table, sizeof table / sizeof table[0], argc, argv);
}
