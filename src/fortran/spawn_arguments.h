/* The arrays of MPI_Comm_spawn and MPI_Comm_spawn_multiple, from Fortran's form to C's. Each result
 * is one block, so one call frees it. */
#pragma once

#include "fortran/arguments.h"

static bool is_root(int root, MPI_Comm comm) {
  int rank = MPI_PROC_NULL;
  PMPI_Comm_rank(comm, &rank);
  return rank == root;
}

static int* to_codes(int* codes) {
  return codes == &mpipriv2_.codes_ignore || codes == &modern_codes_ignore ? MPI_ERRCODES_IGNORE
                                                                           : codes;
}

/* Copies a word without the spaces around it, and moves `room` past the copy. */
static char* copy_word(const char* word, size_t length, char** room) {
  while (length > 0 && word[length - 1] == ' ') --length;
  for (; length > 0 && *word == ' '; --length) ++word;
  char* copy = memcpy(*room, word, length);
  copy[length] = '\0';
  *room += length + 1;
  return copy;
}

/* A list of arguments ends at its first blank one. They lie `stride` bytes apart. */
static size_t count_words(const char* words, size_t length, size_t stride) {
  for (size_t count = 0;; ++count) {
    size_t spaces = 0;
    while (spaces < length && words[count * stride + spaces] == ' ') ++spaces;
    if (spaces == length) return count;
  }
}

static void* to_commands(const char* commands, size_t length, int count) {
  if (count <= 0) return NULL;
  char** list = malloc((size_t)count * (sizeof *list + length + 1));
  if (list == NULL) return NULL;
  char* room = (char*)(list + count);
  for (size_t each = 0; each < (size_t)count; ++each)
    list[each] = copy_word(commands + each * length, length, &room);
  return (void*)list;
}

/* Fills `list`, with a null at its end, and returns what follows that. */
static char** copy_words(const char* words, size_t length, size_t stride, char** list,
                         char** room) {
  const size_t count = count_words(words, length, stride);
  for (size_t each = 0; each < count; ++each)
    *list++ = copy_word(words + each * stride, length, room);
  *list = NULL;
  return list + 1;
}

/* `count` is 1 at the root, and elsewhere 0. */
static void* to_arguments(const char* words, size_t length, int count) {
  if (count == 0 || words == &mpiprivc_[1] || words == &modern_argv_null) return MPI_ARGV_NULL;
  const size_t total = count_words(words, length, length) + 1;
  char** list = malloc(total * (sizeof *list + length + 1));
  if (list == NULL) abort(); /* A null would mean no arguments. */
  char* room = (char*)(list + total);
  copy_words(words, length, length, list, &room);
  return (void*)list;
}

/* Element (i, j) of the array is argument j of command i. */
static void* to_argument_lists(const char* words, size_t length, int count) {
  if (count <= 0 || words == &mpiprivc_[0] || words == &modern_argvs_null) return MPI_ARGVS_NULL;
  const size_t stride = (size_t)count * length;
  size_t total = 0;
  for (size_t each = 0; each < (size_t)count; ++each)
    total += count_words(words + each * length, length, stride) + 1;
  char*** lists = malloc((size_t)count * sizeof *lists + total * (sizeof **lists + length + 1));
  if (lists == NULL) abort();
  char** list = (char**)(lists + count);
  char* room = (char*)(list + total);
  for (size_t each = 0; each < (size_t)count; ++each) {
    lists[each] = list;
    list = copy_words(words + each * length, length, stride, list, &room);
  }
  return (void*)lists;
}
