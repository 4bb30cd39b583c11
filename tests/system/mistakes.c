/* Programs that go wrong, or only seem to, for test_diagnosis.py. The last rank is the odd one. */
#include <mpi-ext.h>
#include <pthread.h>
#include <unistd.h>

#include "scenario_table.h"

#define WORLD MPI_COMM_WORLD

static float in[1 << 20];
static float out[1 << 20];

static int is_odd(void) { return rank == size - 1; }
static int number(void) { return (int)strtol(argument, NULL, 10); }

static void counts_differ(void) {
  for (int call = 0; call < 11; ++call) MPI_Barrier(WORLD);
  MPI_Allreduce(in, out, is_odd() ? number() : 200, MPI_FLOAT, MPI_SUM, WORLD);
}

static void operations_differ(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(in, out, number(), MPI_FLOAT, is_odd() ? MPI_MAX : MPI_SUM, WORLD, &request);
  for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
}

static void types_differ(void) {
  MPI_Bcast(in, number(), is_odd() ? MPI_INT : MPI_FLOAT, 0, WORLD);
}
static void all_are_roots(void) { MPI_Bcast(in, number(), MPI_FLOAT, rank, WORLD); }
static void none_is_root(void) { MPI_Bcast(in, 1, MPI_FLOAT, 1 - rank, WORLD); }

static void calls_differ(void) {
  MPI_Comm named = MPI_COMM_NULL;
  MPI_Comm_dup(WORLD, &named);
  MPI_Comm_set_name(named, "solver");
  is_odd() ? MPI_Comm_split(named, 0, 0, &named)
           : MPI_Reduce(in, out, 1, MPI_FLOAT, MPI_SUM, 0, named);
}

static void root_leaves(void) {
  MPI_Bcast(in, is_odd() ? 3 : 2, MPI_FLOAT, 0, WORLD);
  sleep(30);
}

static void pair_differs(void) {
  const int counts[] = {2, 2};
  const int places[] = {0, 2};
  MPI_Gatherv(in, is_odd() ? 3 : 2, MPI_FLOAT, out, counts, places, MPI_FLOAT, 0, WORLD);
}

static void roots_and_many_more(void) {
  MPI_Bcast(in, 1, MPI_FLOAT, rank, WORLD);
  for (int call = 0; call < 600; ++call) MPI_Bcast(in, 1 + call % 2, MPI_FLOAT, 0, WORLD);
}

static void roots_and_free(void) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Bcast(in, 1, MPI_FLOAT, rank, copy);
  MPI_Comm_free(&copy);
}

static void cuts_differ(void) {
  const int counts[] = {1, 1, is_odd() ? 1 : 2, is_odd() ? 2 : 1};
  const int places[] = {0, 2, 4, 6};
  MPI_Allgatherv(in, counts[rank], MPI_FLOAT, out, counts, places, MPI_FLOAT, WORLD);
}

/* Rank 2 is away, and has a rendezvous request from each of the others. */
static void third_is_away(void) {
  if (rank == 2) sleep(3);
  MPI_Alltoall(in, 50000, rank == 1 ? MPI_INT : MPI_FLOAT, out, 50000,
               rank == 1 ? MPI_INT : MPI_FLOAT, WORLD);
}

static void add_slowly(void* left, void* right, int* count, MPI_Datatype* type) {
  (void)left, (void)right, (void)count, (void)type;
  if (rank == 0) sleep(3);
}

/* The progress thread is in the operation when the rank comes to wait. */
static void slow_operation(void) {
  MPI_Op operation = MPI_OP_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Op_create(add_slowly, 1, &operation);
  if (rank != 0) usleep(100000);
  MPI_Ireduce(in, out, 1, MPI_FLOAT, operation, 1, WORLD, &request);
  if (rank == 0) usleep(400000);
  if (rank == 0) MPI_Recv(in, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 1) MPI_Send(in, 0, MPI_INT, 0, 0, WORLD);
}

static void detaches_unreceived(void) {
  void* address = NULL;
  int bytes = 0;
  MPI_Buffer_attach(out, sizeof out);
  MPI_Bsend(in, 100000, MPI_FLOAT, 1 - rank, 0, WORLD);
  MPI_Buffer_detach((void*)&address, &bytes);
}

static void agrees_alone(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  int flag = 1;
  if (rank == 0) MPIX_Comm_iagree(WORLD, &flag, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void legal_variety(void) {
  MPI_Datatype triple = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 1, 2, MPI_FLOAT, &triple);
  MPI_Type_commit(&triple);
  is_odd() ? MPI_Bcast_c(in, 2, triple, 0, WORLD) : MPI_Bcast(in, 6, MPI_FLOAT, 0, WORLD);
  MPI_Bcast(in, is_odd() ? 8 : 2, is_odd() ? MPI_BYTE : MPI_FLOAT, 0, WORLD);
  MPI_Bcast(in, is_odd() ? 8 : 2, is_odd() ? MPI_CHAR : MPI_FLOAT, 0, WORLD);
  MPI_Bcast(in, is_odd() ? 1 : 2, is_odd() ? MPI_2INT : MPI_INT, 0, WORLD);
  MPI_Bcast(in, 0, is_odd() ? MPI_INT : MPI_DOUBLE, 0, WORLD);
  MPI_Allgather(in, 3, MPI_FLOAT, out, 12, MPI_PACKED, WORLD);
  MPI_Gather(in, 3, MPI_FLOAT, out, rank == 0 ? 1 : 7, rank == 0 ? triple : MPI_INT, 0, WORLD);
  /* Each rank has a type of its own, and data only for itself. */
  int counts[8] = {0};
  const int places[8] = {0};
  counts[rank] = 1;
  MPI_Datatype own = is_odd() ? MPI_INT : MPI_DOUBLE;
  MPI_Alltoallv(in, counts, places, own, out, counts, places, own, WORLD);
}

/* Ranks 0 and 1 each receive first. The others wait for them, or with an argument compute. */
static void both_receive(void) {
  if (rank < 2) MPI_Recv(in, 1, MPI_INT, 1 - rank, 5, WORLD, MPI_STATUS_IGNORE);
  if (number() > 0) sleep(30);
  MPI_Barrier(WORLD);
}

static void both_send(void) {
  MPI_Send(out, number(), MPI_FLOAT, 1 - rank, 6, WORLD);
  MPI_Recv(in, number(), MPI_FLOAT, 1 - rank, 6, WORLD, MPI_STATUS_IGNORE);
}

static void sender_has_finalized(void) {
  if (rank == 0) MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
}

static void forms_differ(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  is_odd() ? MPI_Ibarrier(WORLD, &request) : MPI_Barrier(WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void goes_on_after_deadlock(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  const int code = rank == 0 ? MPI_Ssend(in, 1, MPI_INT, 1, 1, WORLD)
                             : MPI_Recv(in, 1, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
  CHECK(class_of(code) == MPI_ERR_OTHER);
  CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS);
}

static void* send_late(void* unused) {
  sleep(4);
  MPI_Send(out, 1, MPI_INT, 1 - rank, 5, WORLD);
  return unused;
}

static void thread_sends_late(void) {
  pthread_t thread = 0;
  pthread_create(&thread, NULL, send_late, NULL);
  both_receive();
  pthread_join(thread, NULL);
}

/* The odd rank is late, and each of the others waits for the next. */
static void slow_chain(void) {
  MPI_Barrier(WORLD);
  puts("ready");
  fflush(stdout);
  if (is_odd()) usleep((unsigned)number() * 1000);
  if (!is_odd()) MPI_Recv(in, 100, MPI_FLOAT, rank + 1, 3, WORLD, MPI_STATUS_IGNORE);
  if (rank > 0) MPI_Send(out, 25, MPI_FLOAT, rank - 1, 3, WORLD);
  MPI_Allreduce(in, out, 1000, MPI_FLOAT, MPI_SUM, WORLD);
}

static void receives_as(void) {
  MPI_Datatype types[] = {MPI_FLOAT, MPI_BYTE, MPI_2INT};
  if (rank == 0) MPI_Send(out, 4, MPI_INT, 1, 9, WORLD);
  if (rank == 1) MPI_Recv(in, 100, types[number()], MPI_ANY_SOURCE, 9, WORLD, MPI_STATUS_IGNORE);
}

static void leaves_things(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Isend(out, 4, MPI_INT, 1, 9, WORLD, &request);
  if (rank == 1) MPI_Irecv(in, 4, MPI_INT, 0, 8, WORLD, &request);
}

/* Enough calls for the communicator to have a shared area. */
static void use_much(MPI_Comm comm) {
  for (int turn = 0; turn < 40; ++turn) MPI_Barrier(comm);
}

static void extra_call_in_an_area(void) {
  use_much(MPI_COMM_WORLD);
  if (rank == 0) MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void roots_and_free_in_an_area(void) {
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  use_much(copy);
  MPI_Bcast(&size, 1, MPI_INT, rank, copy);
  MPI_Comm_free(&copy);
}

int main(int argc, char** argv) {
  const struct Scenario table[] = {SCENARIO(counts_differ),
                                   SCENARIO(operations_differ),
                                   SCENARIO(types_differ),
                                   SCENARIO(all_are_roots),
                                   SCENARIO(none_is_root),
                                   SCENARIO(calls_differ),
                                   SCENARIO(root_leaves),
                                   SCENARIO(pair_differs),
                                   SCENARIO(legal_variety),
                                   SCENARIO(roots_and_many_more),
                                   SCENARIO(roots_and_free),
                                   SCENARIO(cuts_differ),
                                   SCENARIO(third_is_away),
                                   SCENARIO(slow_operation),
                                   SCENARIO(detaches_unreceived),
                                   SCENARIO(agrees_alone),
                                   SCENARIO(both_receive),
                                   SCENARIO(both_send),
                                   SCENARIO(sender_has_finalized),
                                   SCENARIO(forms_differ),
                                   SCENARIO(goes_on_after_deadlock),
                                   SCENARIO(thread_sends_late),
                                   SCENARIO(slow_chain),
                                   SCENARIO(receives_as),
                                   SCENARIO(leaves_things),
                                   SCENARIO(extra_call_in_an_area),
                                   SCENARIO(roots_and_free_in_an_area)};
  return run_scenario(table, sizeof table / sizeof table[0], argc, argv);
}
