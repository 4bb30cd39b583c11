/* From Fortran's arguments to C's and back, for the generated bindings. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/fortran.h"

/* Constants such as MPI_IN_PLACE are variables in Fortran, known by their addresses. These are
 * their common blocks, and then those of mpi_f08. The names are part of MPICH's ABI.
 *
 * A linker that sees them in .data gives a program's library no copies of its own. Where a library
 * has copies all the same, src/runtime/front_binding.cpp points it to these. */
/* NOLINTBEGIN(readability-identifier-naming, misc-definitions-in-headers) */
#define SHARED __attribute__((section(".data"), aligned(32)))
SHARED struct {
  int bottom, in_place;
  MPI_Status status_ignore;
} mpipriv1_;
SHARED struct {
  MPI_Status statuses_ignore;
  int codes_ignore;
} mpipriv2_;
SHARED char mpiprivc_[2];
SHARED int unweighted __asm__("mpifcmb5_");
SHARED int weights_empty __asm__("mpifcmb9_");
SHARED int automatic __asm__("mpifcmba_");
SHARED int modern_bottom __asm__("MPIR_F08_MPI_BOTTOM");
SHARED int modern_in_place __asm__("MPIR_F08_MPI_IN_PLACE");
SHARED MPI_Status modern_status_ignore __asm__("MPIR_F08_MPI_STATUS_IGNORE_OBJ");
SHARED MPI_Status modern_statuses_ignore __asm__("MPIR_F08_MPI_STATUSES_IGNORE_OBJ");
/* These stand in for a module's variables where there is no gfortran. */
#define MARKER(type, name, symbol) type name __asm__(symbol) __attribute__((weak, aligned(16)))
MARKER(int, modern_unweighted, "__mpi_f08_link_constants_MOD_mpi_unweighted");
MARKER(int, modern_weights_empty, "__mpi_f08_link_constants_MOD_mpi_weights_empty");
MARKER(int, modern_automatic, "__mpi_f08_link_constants_MOD_mpi_buffer_automatic");
MARKER(int, modern_codes_ignore, "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore");
MARKER(char, modern_argv_null, "__mpi_f08_link_constants_MOD_mpi_argv_null");
MARKER(char, modern_argvs_null, "__mpi_f08_link_constants_MOD_mpi_argvs_null");
/* NOLINTEND(readability-identifier-naming, misc-definitions-in-headers) */

static void* to_buffer(void* address) {
  if (address == &mpipriv1_.bottom || address == &modern_bottom) return MPI_BOTTOM;
  if (address == &mpipriv1_.in_place || address == &modern_in_place) return MPI_IN_PLACE;
  return address == &automatic || address == &modern_automatic ? MPI_BUFFER_AUTOMATIC : address;
}

static MPI_Status* to_status(MPI_Status* status) {
  return status == &mpipriv1_.status_ignore || status == &mpipriv2_.statuses_ignore ||
                 status == &modern_status_ignore || status == &modern_statuses_ignore
             ? MPI_STATUS_IGNORE
             : status;
}

static int* to_weights(int* weights) {
  if (weights == &unweighted || weights == &modern_unweighted) return MPI_UNWEIGHTED;
  return weights == &weights_empty || weights == &modern_weights_empty ? MPI_WEIGHTS_EMPTY
                                                                       : weights;
}

static bool is_contiguous(const FortranArray* array) {
  bool has_gaps = false;
  ptrdiff_t bytes = (ptrdiff_t)array->element_bytes;
  for (int index = 0; index < array->rank; ++index) {
    const ptrdiff_t count = array->dimensions[index].upper - array->dimensions[index].lower + 1;
    if (count <= 0) return true; /* It is empty, or of assumed size. */
    has_gaps |=
        count > 1 && array->span != 0 && array->dimensions[index].stride * array->span != bytes;
    bytes *= count;
  }
  return !has_gaps;
}

static void* to_contiguous(const FortranArray* array, FortranCopies** copies, bool is_written) {
  return is_contiguous(array) ? to_buffer(array->base)
                              : troupe_fortran_copy_in(copies, array, is_written);
}

/* Memory that lasts until the end of the block. If there is none, the C function refuses the null.
 */
static void free_temporary(void* pointer) { free(*(void**)pointer); }
#define TEMPORARY __attribute__((cleanup(free_temporary)))

/* Fortran pads a string with spaces. */
static char* to_string(const char* text, size_t length, bool trims_both_ends) {
  while (length > 0 && text[length - 1] == ' ') --length;
  for (; trims_both_ends && length > 0 && *text == ' '; --length) ++text;
  return strndup(text, length);
}

/* Room for any string that a function gives. Its first byte starts as `no_answer`, so that
 * Fortran's string is left alone if the function writes nothing. */
typedef char Answer[MPI_MAX_LIBRARY_VERSION_STRING];
enum { no_answer = 1 };

static void give_string(const char* answer, char* text, size_t length) {
  if (*answer == no_answer) return;
  const size_t used = strnlen(answer, length);
  memcpy(text, answer, used);
  memset(text + used, ' ', length - used);
}

/* For the functions whose room in C counts a terminating zero. */
static int to_room(int length) { return length > 0 && length < INT32_MAX ? length + 1 : length; }

static void give_index(int* index) {
  if (*index != MPI_UNDEFINED) ++*index;
}

static void give_indices(int* indices, int count) {
  for (int each = 0; each < count; ++each) ++indices[each];
}

/* Only these handles come in arrays. */
#define HANDLE_ARRAYS(Handle, prefix)                                                             \
  static Handle* to_##Handle##_array(const int* integers, MPI_Count count) {                      \
    Handle* handles = malloc(sizeof(Handle) * (size_t)(count > 0 ? count : 1));                   \
    for (MPI_Count each = 0; handles != NULL && each < count; ++each)                             \
      handles[each] = prefix##_fromint(integers[each]);                                           \
    return handles;                                                                               \
  }                                                                                               \
  __attribute__((unused)) static void give_##Handle##_array(const Handle* handles, int* integers, \
                                                            MPI_Count count) {                    \
    for (MPI_Count each = 0; handles != NULL && each < count; ++each)                             \
      integers[each] = prefix##_toint(handles[each]);                                             \
  }
HANDLE_ARRAYS(MPI_Datatype, PMPI_Type)
HANDLE_ARRAYS(MPI_Info, PMPI_Info)
HANDLE_ARRAYS(MPI_Request, PMPI_Request)

/* How many datatypes the w forms take. */

static int count_partners(MPI_Comm comm) {
  int is_inter = 0;
  int count = 0;
  if (PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS)
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
  return count;
}

static int count_neighbours(MPI_Comm comm, bool are_destinations) {
  int kind = MPI_UNDEFINED;
  int count = 0;
  int unused = 0;
  PMPI_Topo_test(comm, &kind);
  if (kind == MPI_CART && PMPI_Cartdim_get(comm, &count) == MPI_SUCCESS) return 2 * count;
  int rank = 0;
  if (kind == MPI_GRAPH && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS)
    PMPI_Graph_neighbors_count(comm, rank, &count);
  if (kind == MPI_DIST_GRAPH) {
    PMPI_Dist_graph_neighbors_count(comm, are_destinations ? &unused : &count,
                                    are_destinations ? &count : &unused, &unused);
  }
  return count;
}

/* The ierror argument is optional in mpi_f08. */
static void give_code(int code, int* result) {
  if (result != NULL) *result = code;
}

static bool code_is_in_status(int code) {
  PMPI_Error_class(code, &code);
  return code == MPI_ERR_IN_STATUS;
}

static int wait_for(int code_of_start, MPI_Request* request) {
  return code_of_start != MPI_SUCCESS ? code_of_start : PMPI_Wait(request, MPI_STATUS_IGNORE);
}
