/* Scenarios in which the program spawns copies of itself, which run the same scenario. */
#define _GNU_SOURCE
#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "scenario_table.h"

#define WORLD MPI_COMM_WORLD

static MPI_Comm parent(void) {
  MPI_Comm found;
  MPI_Comm_get_parent(&found);
  return found;
}

static int is_child(void) { return parent() != MPI_COMM_NULL; }

/* The arguments after the scenario's first are info keys and their values. */
static MPI_Info info_from_command(void) {
  MPI_Info info;
  MPI_Info_create(&info);
  for (char** word = command + 3; command[2] != NULL && *word != NULL; word += 2)
    MPI_Info_set(info, word[0], word[1]);
  return info;
}

/* The intercommunicator, in parents and children alike. */
static MPI_Comm family(int count) {
  MPI_Comm children = parent();
  if (is_child()) return children;
  MPI_Info info = info_from_command();
  MPI_Comm_spawn(command[0], command + 1, count, info, size - 1, WORLD, &children,
                 MPI_ERRCODES_IGNORE);
  MPI_Info_free(&info);
  return children;
}

static int attribute(int key) {
  int* value = NULL;
  int is_set = 0;
  MPI_Comm_get_attr(WORLD, key, (void*)&value, &is_set);
  CHECK(is_set);
  return *value;
}

static int count_in(MPI_Comm comm) {
  int count = 1;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
  return count;
}

static void print_error(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  puts(text);
}

static int number(void) { return (int)strtol(argument, NULL, 10); }

/* Each child says where it is. */
static void where(void) {
  const int was_spawned = is_child();
  MPI_Comm other = family(number());
  MPI_Comm all;
  MPI_Intercomm_merge(other, was_spawned, &all);
  const int count = count_in(all);
  char host[MPI_MAX_PROCESSOR_NAME];
  char folder[4096];
  int length = 0;
  MPI_Get_processor_name(host, &length);
  if (was_spawned) {
    printf("%d %s all=%d universe=%d app=%d word=%s folder=%s\n", rank, host, count,
           attribute(MPI_UNIVERSE_SIZE), attribute(MPI_APPNUM),
           getenv("WORD") ? getenv("WORD") : "", getcwd(folder, sizeof folder));
    CHECK(other == parent() && (getenv("HAS_INPUT") == NULL || getchar() == EOF));
  }
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&other);
  CHECK(!is_child());
}

static void several_programs(void) {
  MPI_Comm other = parent();
  if (is_child()) {
    printf("%d app=%d [%s]\n", rank, attribute(MPI_APPNUM), argument);
  } else {
    char* first[] = {command[1], "a b; $(c)", NULL};
    char* second[] = {command[1], NULL};
    int codes[] = {-1, -1, -1, -1, -1, -1};
    MPI_Info soft;
    MPI_Info_create(&soft);
    MPI_Info_set(soft, "soft", "1:2");
    MPI_Comm_spawn_multiple(3, (char*[]){command[0], "absent", command[0]},
                            (char**[]){first, second, second}, (int[]){3, 0, 2},
                            (MPI_Info[]){soft, MPI_INFO_NULL, MPI_INFO_NULL}, 0, WORLD, &other,
                            codes);
    const int expected[] = {MPI_SUCCESS, MPI_ERR_SPAWN, MPI_ERR_SPAWN,
                            MPI_SUCCESS, MPI_SUCCESS,   -1};
    CHECK(memcmp(codes, expected, sizeof codes) == 0);
  }
  MPI_Comm_disconnect(&other);
}

/* All processes so far spawn one more, until there are so many. */
static void generations(void) {
  MPI_Comm all = WORLD;
  if (is_child()) MPI_Intercomm_merge(parent(), 1, &all);
  while (count_in(all) < number()) {
    MPI_Comm children;
    MPI_Comm_spawn(command[0], command + 1, 1, MPI_INFO_NULL, count_in(all) - 1, all, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(children, 0, &all);
  }
  MPI_Comm_rank(all, &rank);
  printf("%d\n", rank);
}

/* The argument is a command that cannot be met. */
static void refused(void) {
  MPI_Comm children = WORLD;
  int codes[2] = {0};
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  const int code =
      MPI_Comm_spawn(argument, MPI_ARGV_NULL, 2, info_from_command(), 0, WORLD, &children, codes);
  CHECK(code != MPI_SUCCESS && children == MPI_COMM_NULL && codes[1] == MPI_ERR_SPAWN);
  CHECK(count_in(WORLD) == size);
  print_error(code);
}

static void end_as_told(void) {
  if (strcmp(argument, "abort") == 0) MPI_Abort(WORLD, 7);
  if (strcmp(argument, "exit") == 0) _exit(5);
  raise(SIGKILL);
}

static void child_fails(void) {
  family(2);
  if (is_child() && rank == 1) end_as_told();
  pause();
}

static void parent_fails(void) {
  family(2);
  if (!is_child()) end_as_told();
  pause();
}

static void parent_waits_for_failed_child(void) {
  MPI_Comm other = family(1);
  if (is_child()) end_as_told();
  MPI_Recv(NULL, 0, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
}

static void child_fails_after_disconnecting(void) {
  const int was_spawned = is_child();
  MPI_Comm other = family(2);
  MPI_Comm_disconnect(&other);
  if (was_spawned && rank == 1) end_as_told();
  if (was_spawned) pause();
  usleep(700000);
  printf("%d go on\n", count_in(WORLD));
}

static void waits(void) {
  family(2);
  puts("ready");
  pause();
}

/* Children send and finalize, and the parent asks only once they are gone. */
static void children_leave_first(void) {
  enum { count = 3, length = 12000 };
  static int data[length];
  MPI_Comm other = family(count);
  if (is_child()) {
    data[length - 1] = getpid();
    MPI_Send(data + length - 1, 1, MPI_INT, 0, 1, other);
    MPI_Send(data, length, MPI_INT, 0, 2, other);
    MPI_Reduce(&size, NULL, 1, MPI_INT, MPI_SUM, 0, other);
    return;
  }
  MPI_Request spare[2];
  int flag = 0;
  int id = 0;
  MPI_Irecv(NULL, 0, MPI_INT, 0, 9, other, &spare[0]);
  MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 9, other, &spare[1]);
  for (int child = 0; child < count; ++child) {
    MPI_Recv(&id, 1, MPI_INT, MPI_ANY_SOURCE, 1, other, MPI_STATUS_IGNORE);
    while (kill(id, 0) == 0) MPI_Iprobe(MPI_ANY_SOURCE, 9, other, &flag, MPI_STATUS_IGNORE);
  }
  for (int child = 0; child < count; ++child) {
    MPI_Iprobe(child, 9, other, &flag, MPI_STATUS_IGNORE);
    MPI_Recv(data, length, MPI_INT, child, 2, other, MPI_STATUS_IGNORE);
    CHECK(!flag && data[length - 1] > 0);
  }
  MPI_Reduce(NULL, &id, 1, MPI_INT, MPI_SUM, MPI_ROOT, other);
  MPI_Testall(2, spare, &flag, MPI_STATUSES_IGNORE);
  CHECK(id == count * count && !flag);
  for (int index = 0; index < 2; ++index) MPI_Cancel(&spare[index]);
  MPI_Waitall(2, spare, MPI_STATUSES_IGNORE);
  MPI_Comm_disconnect(&other);
}

/* The parents keep a communicator that came from the merged one, and the children end. */
static void children_retire(void) {
  MPI_Comm all;
  MPI_Comm kept;
  int id = getpid();
  MPI_Intercomm_merge(family(2), is_child(), &all);
  MPI_Bcast(&id, 1, MPI_INT, count_in(all) - 1, all);
  MPI_Comm_split(all, is_child() ? MPI_UNDEFINED : 0, 0, &kept);
  if (is_child()) return;
  while (kill(id, 0) == 0) usleep(1000);
  for (int turn = 0; turn < 100; ++turn) CHECK(count_in(kept) == size);
}

static void awaits_finalized_child(void) {
  MPI_Comm other = family(1);
  if (!is_child()) MPI_Recv(NULL, 0, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
}

static void deadlocks(void) {
  MPI_Comm other = family(1);
  if (!is_child() && rank == 1) MPI_Barrier(WORLD);
  MPI_Recv(NULL, 0, MPI_INT, is_child(), 0, other, MPI_STATUS_IGNORE);
}

static void mismatches(void) {
  MPI_Comm all;
  int values[2] = {0};
  MPI_Intercomm_merge(family(1), is_child(), &all);
  MPI_Allreduce(MPI_IN_PLACE, values, 1 + is_child(), MPI_INT, MPI_SUM, all);
}

static void differs_in_root(void) {
  MPI_Comm children;
  MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, rank, WORLD, &children,
                 MPI_ERRCODES_IGNORE);
}

static void leaves_a_barrier(void) {
  MPI_Comm other = family(1);
  if (!is_child()) MPI_Barrier(other);
  MPI_Comm_disconnect(&other);
}

static int entries_in(const char* path) {
  int count = 0;
  DIR* folder = opendir(path);
  while (folder != NULL && readdir(folder) != NULL) ++count;
  if (folder != NULL) closedir(folder);
  return count;
}

static int lines_in(const char* path) {
  int count = 0;
  FILE* file = fopen(path, "r");
  for (int letter = 0; file != NULL && (letter = getc(file)) != EOF;) count += letter == '\n';
  if (file != NULL) fclose(file);
  return count;
}

/* Ten times, rank 0 prints its bytes of heap, descriptors, threads and mappings, and waits for a
 * line. */
static void rounds(void) {
  static char data[100000];
  const int was_spawned = is_child();
  for (int round = 1; round <= (was_spawned ? 1 : number()); ++round) {
    MPI_Comm other = family(2);
    MPI_Bcast(data, sizeof data, MPI_CHAR,
              was_spawned ? 0
              : rank == 0 ? MPI_ROOT
                          : MPI_PROC_NULL,
              other);
    MPI_Comm_disconnect(&other);
    if (was_spawned || rank != 0 || round % (number() / 10) != 0) continue;
    printf("%zu %d %d %d\n", mallinfo2().uordblks, entries_in("/proc/self/fd"),
           entries_in("/proc/self/task"), lines_in("/proc/self/maps"));
    getchar();
  }
}

int main(int argc, char** argv) {
  const struct Scenario table[] = {SCENARIO(where),
                                   SCENARIO(several_programs),
                                   SCENARIO(generations),
                                   SCENARIO(refused),
                                   SCENARIO(child_fails),
                                   SCENARIO(parent_fails),
                                   SCENARIO(parent_waits_for_failed_child),
                                   SCENARIO(child_fails_after_disconnecting),
                                   SCENARIO(waits),
                                   SCENARIO(children_leave_first),
                                   SCENARIO(children_retire),
                                   SCENARIO(awaits_finalized_child),
                                   SCENARIO(deadlocks),
                                   SCENARIO(mismatches),
                                   SCENARIO(differs_in_root),
                                   SCENARIO(leaves_a_barrier),
                                   SCENARIO(rounds)};
  return run_scenario(table, sizeof table / sizeof *table, argc, argv);
}
