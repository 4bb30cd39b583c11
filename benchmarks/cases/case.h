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

  int turn;
  bool writes_input;
  bool reads_output;
  int version; /* Of the input. It goes up with each turn that writes. */
  bool went_wrong;

  /* For the cases that need them. The benchmark frees them. */
  MPI_Datatype type;
  MPI_Win window;
  bool is_locked;
  MPI_File file;
  int* counts; /* One for each rank, as are the displacements. */
  int* displacements;
  double accumulated;
} Work;

/* How many blocks a buffer holds. With none, the case moves no data and has no size. */
typedef enum {
  no_block,
  one_block,
  two_blocks,
  block_per_rank,
  block_per_send,
  block_per_tag
} Room;

typedef struct {
  const char* name;
  Room input;
  Room output;
  int (*take_turn)(Work*); /* Returns how many operations that was. */
  void (*prepare)(Work*);  /* May be null. */
  void (*check)(Work*);    /* For a result that no turn reads, such as a file. May be null. */
} Case;

/* Each ends with a case that has no name. */
extern const Case message_cases[];
extern const Case collective_cases[];
extern const Case window_cases[];
extern const Case file_cases[];

enum { most_in_flight = 64, tag_count = 10000 };

/* Fewer for large messages, so that their buffers stay within 64 MiB. */
static inline int sends_in_flight(const Work* work) {
  const int fitting = (64 << 20) / (int)sizeof(double) / work->count;
  return fitting > most_in_flight ? most_in_flight : fitting > 0 ? fitting : 1;
}
