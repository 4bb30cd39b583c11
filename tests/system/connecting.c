/* Scenarios with ports and published names. */
#include <sys/time.h>
#include <unistd.h>

#include "scenario_table.h"

#define WORLD MPI_COMM_WORLD

static void print_error(int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  if (rank == 0) puts(text);
}

/* SIGALRM ends rank DOOMED that many microseconds from now. */
static void doom(void) {
  const char* doomed = getenv("DOOMED");
  const char* delay = getenv("DOOM_AFTER");
  if (doomed == NULL || delay == NULL || strtol(doomed, NULL, 10) != rank) return;
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, strtol(delay, NULL, 10)}}, NULL);
}

static int add_up(MPI_Comm other, int is_high) {
  MPI_Comm all = MPI_COMM_NULL;
  int count = 1;
  int code = MPI_Intercomm_merge(other, is_high, &all);
  if (code == MPI_SUCCESS) code = MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, all);
  if (code == MPI_SUCCESS && rank == 0) printf("%d together\n", count);
  if (all != MPI_COMM_NULL) MPI_Comm_free(&all);
  MPI_Comm_disconnect(&other);
  return code;
}

/* Prints its port's name, and serves clients until it has served that many. */
static void server(void) {
  char port[MPI_MAX_PORT_NAME] = "";
  if (rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("the/service", MPI_INFO_NULL, port);
    puts(port);
  }
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  for (long turn = 0; turn < strtol(argument, NULL, 10); ++turn) {
    if (turn == 1) doom();
    MPI_Comm client;
    int code = MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    if (code == MPI_SUCCESS) code = add_up(client, 0);
    if (code != MPI_SUCCESS) print_error(code);
  }
}

/* The argument is the port's name. Without one, it is looked up. A second is how often. */
static void client(void) {
  char port[MPI_MAX_PORT_NAME] = "";
  if (*argument == '\0') MPI_Lookup_name("the/service", MPI_INFO_NULL, port);
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  doom();
  for (long left = *argument && command[3] ? strtol(command[3], NULL, 10) : 1; left > 0; --left) {
    MPI_Comm other;
    int code =
        MPI_Comm_connect(*argument ? argument : port, MPI_INFO_NULL, size - 1, WORLD, &other);
    if (code == MPI_SUCCESS) code = add_up(other, 1);
    if (code != MPI_SUCCESS) print_error(code);
  }
}

/* For 2 ranks. */
static void gives_up(void) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm other;
  MPI_Info brief;
  MPI_Info_create(&brief);
  MPI_Info_set(brief, "timeout", "1");
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  if (rank == 1) MPI_Open_port(MPI_INFO_NULL, port);
  MPI_Bcast(port, sizeof port, MPI_CHAR, 1, WORLD);
  if (rank == 0) print_error(MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &other));
  MPI_Barrier(WORLD);
  /* The accept must pass over the caller that has given up. */
  CHECK((rank == 1 ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                                                         &other) == MPI_SUCCESS);
  add_up(other, rank);
  if (rank == 1) MPI_Close_port(port);
  MPI_Barrier(WORLD);
  print_error(MPI_Comm_connect(port, brief, 0, MPI_COMM_SELF, &other));
  print_error(MPI_Comm_accept(port, brief, 0, MPI_COMM_SELF, &other));
}

/* For 2 ranks. */
static void names(void) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  if (rank == 0) CHECK(MPI_Publish_name("a b", MPI_INFO_NULL, "one") == MPI_SUCCESS);
  MPI_Barrier(WORLD);
  CHECK(MPI_Lookup_name("a b", MPI_INFO_NULL, port) == MPI_SUCCESS && strcmp(port, "one") == 0);
  CHECK(class_of(MPI_Publish_name("a b", MPI_INFO_NULL, "two")) == MPI_ERR_SERVICE);
  CHECK(class_of(MPI_Unpublish_name("a b", MPI_INFO_NULL, "two")) == MPI_ERR_SERVICE);
  MPI_Barrier(WORLD);
  if (rank == 0) CHECK(MPI_Unpublish_name("a b", MPI_INFO_NULL, "one") == MPI_SUCCESS);
  MPI_Barrier(WORLD);
  CHECK(class_of(MPI_Lookup_name("a b", MPI_INFO_NULL, port)) == MPI_ERR_NAME);
}

static void race_for_a_name(void) {
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  for (int turn = 0; turn < 20; ++turn) {
    MPI_Barrier(WORLD);
    const int has_won = MPI_Publish_name("raced", MPI_INFO_NULL, "one") == MPI_SUCCESS;
    int winner_count = 0;
    MPI_Allreduce(&has_won, &winner_count, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(winner_count == 1);
    if (has_won) MPI_Unpublish_name("raced", MPI_INFO_NULL, "one");
  }
}

/* The argument is a socket, at whose other end is another process. */
static void joins(void) {
  const int socket = (int)strtol(argument, NULL, 10);
  MPI_Comm other;
  char letter = 'x';
  MPI_Comm_join(socket, &other);
  CHECK(write(socket, "y", 1) == 1 && read(socket, &letter, 1) == 1 && letter == 'y');
  add_up(other, 0);
}

int main(int argc, char** argv) {
  const struct Scenario table[] = {SCENARIO(server), SCENARIO(client),          SCENARIO(gives_up),
                                   SCENARIO(names),  SCENARIO(race_for_a_name), SCENARIO(joins)};
  return run_scenario(table, sizeof table / sizeof *table, argc, argv);
}
