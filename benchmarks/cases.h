/* The operations that benchmark.c times. */
#pragma once
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* One rank's part in one case at one size. A "block" is one message, or one rank's share. */
typedef struct {
  int rank;
  int rank_count;
  int count; /* Of doubles in a block. */
  double* input;
  double* output;
  MPI_Datatype strided;
  MPI_Win window;
  MPI_File file;
  int turn;
  double untimed_seconds; /* Spent on the program's own work, outside MPI. */
  bool went_wrong;        /* Set by cases that check as they go. */
} Work;

/* How many blocks a buffer holds. */
typedef enum { one_block, two_blocks, block_per_rank, block_per_send, block_per_tag } Room;

typedef struct {
  const char* name;
  Room input;
  Room output;
  void (*prepare)(Work*);  /* Fills the input. Null if the case moves no data, and has no size. */
  int (*take_turn)(Work*); /* Returns how many operations that was. */
  bool (*check)(const Work*);
} Case;

/* Null if there is none. */
const Case* case_named(const char* name);

size_t bytes_of(Room room, const Work* work);

/* In seconds. Not MPI_Wtime, so that every library is timed by the same clock. */
double now(void);
