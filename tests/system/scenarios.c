/* Small MPI programs, well and badly behaved, for the system tests: scenarios NAME [NUMBER] */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "scenario_table.h"

static int number;

static void wait_for_ever(void) {
  MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void hello(void) {
  int sum = rank;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d of %d, sum %d\n", rank, size, sum);
}

static void print_libraries(void) {
  hello();
  FILE* maps = fopen("/proc/self/maps", "r");
  char line[4096];
  while (maps != NULL && fgets(line, sizeof line, maps) != NULL) fputs(line, stdout);
  if (maps != NULL) fclose(maps);
}

static void* read_for_ever(void* stream) {
  fgetc(stream);
  return NULL;
}

static void abort_job(void) {
  int ends[2];
  pthread_t reader;
  if (pipe(ends) == 0) pthread_create(&reader, NULL, read_for_ever, fdopen(ends[0], "r"));
  usleep(20000);
  printf("line from rank %d\n", rank);
  puts("another");
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != size - 1) wait_for_ever();
  printf("last words");
  MPI_Abort(MPI_COMM_WORLD, number);
}

/* The others are sending to it, so their transports see it go. */
static void die(void) {
  static char data[1 << 20];
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) raise(number);
  MPI_Send(data, sizeof data, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
}

static void exit_early(void) {
  if (rank == 1) exit(number);
  wait_for_ever();
}

static void fail_after_finalize(void) {
  MPI_Finalize();
  if (rank == 1) exit(number);
  usleep(600000);
  printf("rank %d finished\n", rank);
  exit(0);
}

/* With rank 0 in MPI_Finalize. */
static void hang(void) {
  hello();
  if (rank != 0) wait_for_ever();
}

static void bad_argument(void) {
  if (rank == size - 1) MPI_Send(NULL, 0, MPI_INT, 17, 0, MPI_COMM_WORLD);
  wait_for_ever();
}

static void call_too_late(void) {
  MPI_Finalize();
  MPI_Barrier(MPI_COMM_WORLD);
}

static double cpu_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Prints the CPU seconds that the others spend waiting two seconds for rank 0. */
static void idle(void) {
  if (number != 0) MPI_Barrier(MPI_COMM_WORLD);
  const double before = cpu_seconds();
  if (rank == 0) sleep(2);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) printf("%f\n", cpu_seconds() - before);
}

/* Prints the standard signals that have a handler. */
static void handlers(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  printf("handled:");
  for (int signal = 1; signal < 32; ++signal) {
    struct sigaction action;
    if (sigaction(signal, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
      printf(" %d", signal);
  }
  printf("\n");
}

static void fork_and_system(void) {
  hello();
  const pid_t child = fork();
  if (child == 0) exit(0);
  int status = -1;
  waitpid(child, &status, 0);
  if (status != 0 || system("/proc/$PPID/exe hello") != 0) exit(1);
  hello();
}

static void large_exchange(void) {
  enum { count = 1 << 21 };
  static long values[count];
  for (long index = 0; index < count; ++index) values[index] = index;
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  long wrong = 0;
  for (long index = 0; index < count; ++index) wrong += values[index] != size * index;
  printf("%ld wrong\n", wrong);
}

static void prompt(void) {
  printf("name? ");
  printf("%c\n", getchar());
}

static void repeat(void) {
  for (int turn = 0; turn < 50; ++turn) {
    int value = 0;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
}

/* Prints the rank, its host, its program's number, and how many ranks share memory with it. */
static void where(void) {
  char host[MPI_MAX_PROCESSOR_NAME];
  int length = 0;
  MPI_Get_processor_name(host, &length);
  int* program = NULL;
  int has_program = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, (void*)&program, &has_program);
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int neighbours = 0;
  MPI_Comm_size(node, &neighbours);
  MPI_Comm_free(&node);
  printf("%d %s %d %d\n", rank, host, has_program ? *program : -1, neighbours);
}

/* Rank 0 sends `number` bytes to rank 1, and the others do nothing. */
static void one_message(void) {
  char* data = calloc((size_t)number, 1);
  if (rank == 0) MPI_Send(data, number, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(data, number, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  free(data);
}

static void unreceived(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank != 0) return;
  MPI_Isend(calloc((size_t)number, 1), number, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
  MPI_Request_free(&request);
}

/* As Python does, it gives its child the environment from before MPI_Init. With a number, the
 * child is an orphan. */
static char* first_environment[1024];
static void child_with_old_environment(void) {
  int ends[2];
  if (pipe(ends) != 0) exit(1);
  const pid_t child = fork();
  if (child == 0 && (number == 0 || fork() == 0)) {
    usleep(number == 0 ? 0 : 50000);
    execle("/proc/self/exe", "child", "hello", (char*)NULL, first_environment);
  }
  if (child == 0) _exit(0);
  close(ends[1]);
  if (read(ends[0], ends, 1) != 0) exit(1); /* Until they have all gone. */
  hello();
}

static const struct Scenario scenarios[] = {SCENARIO(hello),
                                            SCENARIO(print_libraries),
                                            SCENARIO(abort_job),
                                            SCENARIO(die),
                                            SCENARIO(exit_early),
                                            SCENARIO(fail_after_finalize),
                                            SCENARIO(hang),
                                            SCENARIO(bad_argument),
                                            SCENARIO(call_too_late),
                                            SCENARIO(idle),
                                            SCENARIO(handlers),
                                            SCENARIO(fork_and_system),
                                            SCENARIO(large_exchange),
                                            SCENARIO(prompt),
                                            SCENARIO(repeat),
                                            SCENARIO(where),
                                            SCENARIO(one_message),
                                            SCENARIO(unreceived),
                                            SCENARIO(child_with_old_environment)};

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "abort_job") == 0) puts("banner");
  for (size_t index = 0; index < 1023 && environ[index] != NULL; ++index)
    first_environment[index] = environ[index];
  number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
  return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, argc, argv);
}
