/* Each rank's block is in one file, in pieces that take turns with the other ranks'. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <unistd.h>

#include "data.h"

enum { piece_count = 8 }; /* Of doubles. */

static void prepare_file(Work* work) {
  int number = getpid();
  MPI_Bcast(&number, 1, MPI_INT, 0, MPI_COMM_WORLD);
  char path[64];
  snprintf(path, sizeof path, "/tmp/mpi-benchmark-%d", number);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(MPI_COMM_WORLD, path,
                MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &work->file);
  MPI_Type_vector(work->count / piece_count + 1, piece_count, piece_count * work->rank_count,
                  MPI_DOUBLE, &work->type);
  MPI_Type_commit(&work->type);
  MPI_File_set_view(work->file, (MPI_Offset)sizeof(double) * piece_count * work->rank, MPI_DOUBLE,
                    work->type, "native", MPI_INFO_NULL);
}

static int write_all(Work* work) {
  write_block(work, 0);
  MPI_File_write_at_all(work->file, 0, work->input, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  return 1;
}

static int write_strided(Work* work) {
  write_block(work, 0);
  MPI_File_write_at(work->file, 0, work->input, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  return 1;
}

static void check_file(Work* work) {
  MPI_File_read_at_all(work->file, 0, work->output, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  read_block(work, 0, ramp_of(work, work->rank, 0));
}

static Ramp stored_ramp(const Work* work) { return (Ramp){1e9 * (1 + work->rank), 1}; }

static void prepare_reading(Work* work) {
  prepare_file(work);
  fill(work->input, work->count, stored_ramp(work));
  MPI_File_write_at_all(work->file, 0, work->input, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_sync(work->file);
}

static int read_strided(Work* work) {
  MPI_File_read_at(work->file, 0, work->output, work->count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  read_block(work, 0, stored_ramp(work));
  return 1;
}

const Case file_cases[] = {
    {"write-all", one_block, one_block, write_all, prepare_file, check_file},
    {"write-strided", one_block, one_block, write_strided, prepare_file, check_file},
    {"read-strided", one_block, one_block, read_strided, prepare_reading},
    {NULL},
};
