/* MPI programs that push a limit, and print what they find: extremes NAME */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "scenario_table.h"

static long peak_kib(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

/* Prints the bytes that each costs. */
static void many_communicators(void) {
  enum { count = 100000 };
  const long before = peak_kib();
  for (int index = 0; index < count; ++index) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    MPI_Barrier(comm);
  }
  printf("%ld\n", (peak_kib() - before) * 1024 / count);
}

/* Prints the KiB that memory grows by, once warm. */
static void churn(void) {
  static char waiting[100000];
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  MPI_Bsend(waiting, sizeof waiting, MPI_CHAR, (rank + 1) % size, 0, MPI_COMM_WORLD);
  long before = 0;
  for (int turn = 0; turn < 200000; ++turn) {
    MPI_Bsend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    if (turn == 20000) before = peak_kib();
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Request requests[3];
    int data[2][3] = {{0}};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Issend(&rank, 1, MPI_INT, (rank + 1) % size, 0, comm, &requests[2]);
    MPI_Request_free(&requests[2]);
    MPI_Irecv(data[0], 1, type, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, data[1], 1, type, MPI_SUM, comm, &requests[1]);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  printf("%ld\n", peak_kib() - before);
  MPI_Recv(waiting, sizeof waiting, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Each other rank sends 1 GiB while rank 0 only probes. Prints the MiB that rank 0 grows by. */
static void flood(void) {
  enum { count = 1 << 17 };
  static char data[8192];
  const long before = peak_kib();
  for (int index = 0; rank > 0 && index < count; ++index)
    MPI_Send(data, sizeof data, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
  if (rank > 0) return;
  int found = 0;
  for (const double end = MPI_Wtime() + 1; MPI_Wtime() < end;)
    MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  for (int index = 0; index < (size - 1) * count; ++index) {
    MPI_Recv(data, sizeof data, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  printf("%ld\n", (peak_kib() - before) / 1024);
}

/* On 2 ranks. Prints how many of over 2^31 elements are wrong after each of three operations. */
static void huge(void) {
  const MPI_Count half = (1L << 30) + 3;
  char* data = malloc(2 * (size_t)half);
  if (data == NULL) abort();
  for (MPI_Count index = 0; index < 2 * half; ++index)
    data[index] = (char)(rank == 0 ? index & 31 : 0);
  MPI_Count received = 2 * half;
  if (rank == 0) {
    MPI_Send_c(data, 2 * half, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Status status;
    MPI_Recv_c(data, 2 * half, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count_c(&status, MPI_CHAR, &received);
  }
  MPI_Allreduce_c(MPI_IN_PLACE, data, 2 * half, MPI_CHAR, MPI_SUM, MPI_COMM_WORLD);
  memset(data + (1 - rank) * half, 0, (size_t)half);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, data, (int)half, MPI_CHAR, MPI_COMM_WORLD);
  MPI_Count wrong = 2 * half - received;
  for (MPI_Count index = 0; index < 2 * half; ++index) wrong += data[index] != 2 * (index & 31);
  printf("%ld\n", (long)wrong);
  free(data);
}

/* Prints the last sums of a short and of a long allreduce. */
static void rounding(void) {
  enum { few = 50, many = 400000 };
  static double values[many];
  for (int count = few; count <= many; count += many - few) {
    for (int index = 0; index < count; ++index) values[index] = 1.0 / (3 + 7 * rank + index % few);
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int index = count - few; index < count; ++index) printf("%a ", values[index]);
    printf("\n");
  }
}

/* Prints whether a large transfer and a collective finish while the program stays out of MPI. */
static void overlap(void) {
  enum { count = 1 << 20 };
  static int sent[count];
  static volatile int arrived[count];
  static volatile int sum;
  const int one = sent[count - 1] = 1;
  MPI_Request requests[3];
  MPI_Irecv((int*)arrived, count, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Isend(sent, count, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Iallreduce(&one, (int*)&sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[2]);
  for (int naps = 0; naps < 2000 && (arrived[count - 1] == 0 || sum != size); ++naps) usleep(10000);
  printf("%d\n", arrived[count - 1] == 1 && sum == size);
  MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
}

static int count_environment_keys(void) {
  MPI_Info info;
  int count = 0;
  MPI_Info_create_env(0, NULL, &info);
  MPI_Info_get_nkeys(info, &count);
  MPI_Info_free(&info);
  return count;
}

/* Prints the size of a communicator that is made with no MPI_Init, twice over. */
static void sessions(void) {
  const int keys = count_environment_keys();
  for (int turn = 0; turn < 2; ++turn) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int sum = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    printf("%d\n", sum);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
  }
  if (count_environment_keys() != keys) abort();
}

static void one_session(void) {
  MPI_Session session;
  if (rank == 0) MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  if (rank == 0) MPI_Session_finalize(&session);
  printf("%d\n", rank);
}

/* A profiling layer, which must see the program's calls and none of the library's own. */
static int barriers;
int MPI_Barrier(MPI_Comm comm) {
  ++barriers;
  return PMPI_Barrier(comm);
}

static int print_barriers(MPI_Comm comm, int key, void* value, void* state) {
  (void)key, (void)value, (void)state;
  MPI_Barrier(comm);
  printf("%d\n", barriers);
  return MPI_SUCCESS;
}

static void profile(void) {
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Barrier(comm);
  MPI_Comm_disconnect(&comm);
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, print_barriers, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  MPI_Comm_free_keyval(&key);
}

static const struct Scenario scenarios[] = {
    SCENARIO(many_communicators), SCENARIO(churn),   SCENARIO(flood),       SCENARIO(huge),
    SCENARIO(rounding),           SCENARIO(overlap), SCENARIO(one_session), SCENARIO(profile)};

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "sessions") == 0) { /* It needs no MPI_Init. */
    sessions();
    return 0;
  }
  return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, argc, argv);
}
