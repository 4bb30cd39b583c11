/* Programs that lean on the engine, and abort unless it holds: engine NAME [ARGUMENT] */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <mpi-ext.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario_table.h"

#define WORLD MPI_COMM_WORLD

/* Ranks 0 and 1 each send that many KiB, in small messages, before they receive any. */
static void sends_first(void) {
  static int data[256];
  const int count = rank < 2 ? (int)strtol(argument, NULL, 10) : 0;
  for (int index = 0; index < count; ++index) {
    data[255] = index;
    MPI_Send(data, 256, MPI_INT, 1 - rank, 0, WORLD);
  }
  for (int index = 0; index < count; ++index) {
    MPI_Recv(data, 256, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(data[255] == index);
  }
}

/* Rank 1 stays outside MPI until rank 0's waits have returned, which a file tells it. It has posted
   receives for the odd tags, so those messages may get through. */
static void cancels(void) {
  enum { count = 16, most = 4 << 20 };
  const int sizes[] = {0, 8, 100000, most};
  char* data[count];
  MPI_Request requests[count];
  int are_cancelled[count];
  for (int tag = 0; tag < count; ++tag) {
    MPI_Alloc_mem(most, MPI_INFO_NULL, (void*)&data[tag]);
    memset(data[tag], rank == 0 ? 7 : 0, (size_t)sizes[tag / 4]);
    if (rank == 1 && tag % 2 == 1)
      MPI_Irecv(data[tag], most, MPI_CHAR, 0, tag, WORLD, &requests[tag]);
  }
  MPI_Barrier(WORLD);
  MPI_Status status;
  if (rank == 0) {
    for (int tag = 0; tag < count; ++tag) {
      (tag % 4 < 2 ? MPI_Isend : MPI_Issend)(data[tag], sizes[tag / 4], MPI_CHAR, 1, tag, WORLD,
                                             &requests[tag]);
      MPI_Cancel(&requests[tag]);
      MPI_Wait(&requests[tag], &status);
      MPI_Test_cancelled(&status, &are_cancelled[tag]);
      memset(data[tag], 9, (size_t)sizes[tag / 4]);
    }
    FILE* sign = fopen(argument, "w");
    CHECK(sign != NULL && fclose(sign) == 0);
  }
  while (access(argument, F_OK) != 0) usleep(10000);
  MPI_Bcast(are_cancelled, count, MPI_INT, 0, WORLD);
  for (int tag = 0; rank == 1 && tag < count; ++tag) {
    int is_there = 0;
    MPI_Iprobe(0, tag, WORLD, &is_there, MPI_STATUS_IGNORE);
    CHECK(!is_there && are_cancelled[tag] == (tag % 2 == 0));
    if (are_cancelled[tag]) continue;
    MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
    for (int at = 0; at < sizes[tag / 4]; ++at) CHECK(data[tag][at] == 7);
  }
}

/* These take minutes if any of them is quadratic, and so outlast the test's time-out. */
enum { many = 60000 };
static MPI_Request crowd[many];
static int values[many];

static void start_many_synchronous(void) {
  for (int index = 0; index < many; ++index) {
    if (rank == 0) MPI_Issend(&values[index], 1, MPI_INT, 1, index, WORLD, &crowd[index]);
    if (rank == 1) MPI_Irecv(&values[index], 1, MPI_INT, 0, index, WORLD, &crowd[index]);
  }
}

static void many_cancelled(void) {
  for (int index = 0; rank == 0 && index < many; ++index)
    MPI_Issend(&rank, 1, MPI_INT, 1, 0, WORLD, &crowd[index]);
  for (int index = many - 1; rank == 0 && index >= 0; --index) MPI_Cancel(&crowd[index]);
  if (rank == 0) MPI_Waitall(many, crowd, MPI_STATUSES_IGNORE);
  MPI_Barrier(WORLD);
  int is_there = 0;
  MPI_Iprobe(0, 0, WORLD, &is_there, MPI_STATUS_IGNORE);
  CHECK(!is_there);
}

static void many_claimed(void) {
  static MPI_Message messages[many];
  for (int index = 0; index < many; ++index) {
    values[index] = rank == 0 ? index : -1;
    if (rank == 0) MPI_Issend(&values[index], 1, MPI_INT, 1, 0, WORLD, &crowd[index]);
    if (rank == 1) MPI_Mprobe(0, 0, WORLD, &messages[index], MPI_STATUS_IGNORE);
  }
  if (rank == 0) MPI_Waitall(many, crowd, MPI_STATUSES_IGNORE);
  for (int index = 0; rank == 1 && index < many; ++index)
    MPI_Mrecv(&values[index], 1, MPI_INT, &messages[index], MPI_STATUS_IGNORE);
  for (int index = 0; index < many; ++index) CHECK(values[index] == index);
}

static void many_one_by_one(void) {
  start_many_synchronous();
  for (int done = 0, index = 0; done < many; ++done) {
    MPI_Waitany(many, crowd, &index, MPI_STATUS_IGNORE);
    CHECK(index != MPI_UNDEFINED && crowd[index] == MPI_REQUEST_NULL);
  }
  static int indices[many];
  start_many_synchronous();
  for (int done = 0, count = 0; done < many; done += count) {
    MPI_Waitsome(many, crowd, &count, indices, MPI_STATUSES_IGNORE);
    CHECK(count > 0);
  }
}

static void many_awaited(void) {
  if (rank == 1) sleep(3); /* The deadlock detector looks after 2 s. */
  for (int index = 0; index < many; ++index) {
    values[index] = index;
    MPI_Iallreduce(MPI_IN_PLACE, &values[index], 1, MPI_INT, MPI_SUM, WORLD, &crowd[index]);
  }
  MPI_Waitall(many, crowd, MPI_STATUSES_IGNORE);
  for (int index = 0; index < many; ++index) CHECK(values[index] == 2 * index);
}

static void check_that_nothing_is_left_by(void (*cycle)(int)) {
  enum { count = 1500 };
  long before = 0;
  for (int turn = 0; turn < 2 * count; ++turn) {
    if (turn == count) before = (long)mallinfo2().uordblks;
    cycle(turn);
    MPI_Barrier(WORLD);
  }
  CHECK((long)mallinfo2().uordblks - before < 16L * count);
}

static MPI_Request partitioned(int* value, int tag) {
  MPI_Request request;
  if (rank == 0) MPI_Psend_init(value, 1, 1, MPI_INT, 1, tag, WORLD, MPI_INFO_NULL, &request);
  if (rank != 0) MPI_Precv_init(value, 1, 1, MPI_INT, 0, tag, WORLD, MPI_INFO_NULL, &request);
  return request;
}

/* The first pair is never used, and each end frees it at another time. The rest start in reverse.
 */
static void use_new_tag(int tag) {
  int data[3] = {0};
  MPI_Request requests[3];
  for (int index = 0; index < 3; ++index) {
    if (rank == 0) data[index] = tag + index;
    requests[index] = partitioned(&data[index], tag);
    if (index == 2 * ((rank + tag) % 2)) MPI_Request_free(&requests[0]);
  }
  for (int turn = 1; turn < 3; ++turn) {
    const int index = rank == 0 ? 3 - turn : turn;
    MPI_Start(&requests[index]);
    if (rank == 0) MPI_Pready(0, requests[index]);
  }
  MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
  CHECK(data[1] == tag + 1 && data[2] == tag + 2);
  for (int index = 1; index < 3; ++index) MPI_Request_free(&requests[index]);
}

/* By one rank or by both, so the news may come before the communicator is made, or after it is
 * freed. */
static void revoke_new_copy(int turn) {
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  if (turn % 3 != rank) MPIX_Comm_revoke(comm);
  MPI_Comm_free(&comm);
}

static void cycles(void) {
  check_that_nothing_is_left_by(use_new_tag);
  check_that_nothing_is_left_by(revoke_new_copy);
}

/* With lseek refusing SEEK_DATA and SEEK_HOLE, or with the argument 4 only the second. */
static void forks(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_lseek, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JGE, (unsigned)strtol(argument, NULL, 10), 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  enum { bytes = 1 << 20 };
  char* data = NULL;
  MPI_Alloc_mem(bytes, MPI_INFO_NULL, (void*)&data);
  data[5000] = data[bytes - 1] = 7;
  if (fork() == 0) _exit(data[0] + data[5000] + data[bytes / 2] + data[bytes - 1]);
  int status = 0;
  wait(&status);
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 14);
}

static int make_call(MPI_Comm comm, MPI_Win window, int is_bad, int* value) {
  MPI_Request request;
  MPI_Comm part;
  if (strcmp(argument, "MPI_Bcast") == 0)
    return MPI_Bcast(value, is_bad ? -1 : 1, MPI_INT, 0, comm);
  if (strcmp(argument, "MPI_Comm_split") == 0)
    return MPI_Comm_split(comm, is_bad ? -5 : 0, 0, &part);
  if (strcmp(argument, "MPI_Win_fence") == 0) return MPI_Win_fence(is_bad ? -1 : 0, window);
  if (strcmp(argument, "MPI_Allreduce") == 0)
    return MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, is_bad ? MPI_OP_NULL : MPI_SUM, comm);
  const int code =
      MPI_Iallreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_SUM, comm, is_bad ? NULL : &request);
  return code != MPI_SUCCESS ? code : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* All ranks refuse the call, which harms nothing. Then rank 0 alone does, and goes on to the next.
   The others print their errors. */
static void refuses(void) {
  MPI_Comm comm;
  MPI_Win window;
  int value = 1;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  CHECK(make_call(comm, window, 1, &value) != MPI_SUCCESS);
  CHECK(make_call(comm, window, 0, &value) == MPI_SUCCESS);
  MPI_Barrier(WORLD);
  const int code = make_call(comm, window, rank == 0, &value);
  CHECK(code != MPI_SUCCESS);
  if (rank == 0) make_call(comm, window, 0, &value);
  char text[MPI_MAX_ERROR_STRING];
  MPI_Error_string(code, text, &value);
  if (rank != 0) printf("%s\n", text);
  MPI_Barrier(WORLD);
  MPI_Comm_free(&comm);
}

/* Each rank has two ints and a float, but the root has them in another order. */
static void mixed_types_differ(void) {
  const int lengths[] = {1, 1, 1};
  const MPI_Aint places[] = {0, 4, 8};
  const MPI_Datatype members[] = {MPI_INT, MPI_INT, MPI_FLOAT, MPI_INT};
  MPI_Datatype type;
  MPI_Type_create_struct(3, lengths, places, members + rank, &type);
  MPI_Type_commit(&type);
  const int displacements[] = {0, 1};
  int data[9] = {0};
  MPI_Gatherv(data + 6, 1, type, data, lengths, displacements, type, 0, WORLD);
}

/* Rank 0 starts large sends and then stays outside MPI: until rank 1 has made the file that the
   argument names, or with none for a moment. */
static void absent_sender(void) {
  enum { count = 12, most = 600000 };
  static int data[count][most];
  MPI_Datatype spaced;
  MPI_Type_vector(most / 3, 1, 3, MPI_INT, &spaced);
  MPI_Type_commit(&spaced);
  MPI_Request requests[count];
  MPI_Barrier(WORLD);
  for (int tag = 0; tag < count; ++tag) {
    const int length = tag % 3 == 0 ? most : most / 8;
    for (int index = 0; rank == 0 && index < most; ++index) data[tag][index] = tag + index;
    if (rank == 1) {
      MPI_Recv(data[tag], most, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
      for (int index = 0; index < length; ++index)
        CHECK(data[tag][index] == tag + (tag % 3 == 2 ? 3 : 1) * index);
    } else if (tag % 3 == 2) {
      MPI_Isend(data[tag], 1, spaced, 1, tag, WORLD, &requests[tag]);
    } else {
      MPI_Issend(data[tag], length, MPI_INT, 1, tag, WORLD, &requests[tag]);
    }
  }
  if (rank == 0) {
    do usleep(200000);
    while (argument[0] != '\0' && access(argument, F_OK) != 0);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  } else if (argument[0] != '\0') {
    FILE* sign = fopen(argument, "w");
    CHECK(sign != NULL && fclose(sign) == 0);
  }
  MPI_Type_free(&spaced);
}

static long shared_kib(void) {
  FILE* file = fopen("/proc/self/smaps", "r");
  CHECK(file != NULL);
  long kib = 0;
  int is_troupes = 0;
  for (char line[512]; fgets(line, sizeof line, file) != NULL;) {
    if (strchr(line, '-') != NULL) is_troupes = strstr(line, "memfd:troupe-") != NULL;
    if (is_troupes && strncmp(line, "Pss:", 4) == 0) kib += strtol(line + 4, NULL, 10);
  }
  fclose(file);
  return kib;
}

/* Every rank sends that many bytes to every other, many times. Prints the mean KiB of shared memory
   that a rank then has. */
static void all_pairs(void) {
  enum { most_ranks = 512, turn_count = 70 };
  const size_t bytes = strtoul(argument, NULL, 10);
  char* sent = malloc(bytes);
  char* arrived = malloc(bytes * (size_t)size);
  CHECK(size <= most_ranks && sent != NULL && arrived != NULL);
  for (int turn = 0; turn < turn_count; ++turn) {
    MPI_Request requests[most_ranks][2];
    memset(sent, rank + turn, bytes);
    for (int peer = 0; peer < size; ++peer) {
      char* block = arrived + bytes * (size_t)peer;
      MPI_Irecv(block, (int)bytes, MPI_CHAR, peer, 0, WORLD, &requests[peer][0]);
      MPI_Isend(sent, (int)bytes, MPI_CHAR, peer, 0, WORLD, &requests[peer][1]);
    }
    MPI_Waitall(2 * size, requests[0], MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < size; ++peer) {
      memset(sent, peer + turn, bytes);
      CHECK(memcmp(sent, arrived + bytes * (size_t)peer, bytes) == 0);
    }
  }
  MPI_Barrier(WORLD);
  long kib = shared_kib();
  MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_SUM, WORLD);
  if (rank == 0) printf("%ld\n", kib / size);
  free(sent);
  free(arrived);
}

static const struct Scenario scenarios[] = {SCENARIO(sends_first),     SCENARIO(cancels),
                                            SCENARIO(many_cancelled),  SCENARIO(many_claimed),
                                            SCENARIO(many_one_by_one), SCENARIO(many_awaited),
                                            SCENARIO(cycles),          SCENARIO(forks),
                                            SCENARIO(refuses),         SCENARIO(mixed_types_differ),
                                            SCENARIO(all_pairs),       SCENARIO(absent_sender)};

int main(int argc, char** argv) {
  return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, argc, argv);
}
