/* For a test program whose first argument names one of its functions. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Scenario {
  const char* name;
  void (*run)(void);
};
#define SCENARIO(function) {#function, function}

static int rank;
static int size;
static const char* argument = "";
static char** command; /* The whole command line. */

static int run_scenario(const struct Scenario* table, size_t count, int argc, char** argv) {
  const int level = getenv("THREADS") != NULL ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, level, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  command = argv;
  if (argc > 2) argument = argv[2];
  for (size_t index = 0; index < count && argc > 1; ++index) {
    if (strcmp(table[index].name, argv[1]) != 0) continue;
    table[index].run();
    MPI_Finalize();
    return 0;
  }
  return MPI_Abort(MPI_COMM_WORLD, 99);
}

#define CHECK(condition) check_that(condition, #condition, __LINE__)
static inline void check_that(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "rank %d, line %d: not so: %s\n", rank, line, text);
  MPI_Abort(MPI_COMM_WORLD, 98);
}

static inline int class_of(int code) {
  int error_class = 0;
  MPI_Error_class(code, &error_class);
  return error_class;
}
