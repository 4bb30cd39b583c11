/* What the Fortran bindings need of a front, beyond the standard's functions. Not installed. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How gfortran passes an array of assumed rank. */
typedef struct {
  void* base;
  size_t offset;
  size_t element_bytes;
  int version;
  signed char rank;
  signed char type;
  short attribute;
  ptrdiff_t span; /* The unit of the strides, in bytes. */
  struct {
    ptrdiff_t stride, lower, upper;
  } dimensions[15];
} FortranArray;

/* Contiguous copies of one call's array sections. */
typedef struct FortranCopies FortranCopies;

/* Adds to `copies`, which begin as null. Returns null if there is no memory. */
void* troupe_fortran_copy_in(FortranCopies** copies, const FortranArray* section, bool is_written);
/* Copies back and frees them: at once, or else whenever the request completes. */
void troupe_fortran_copy_out(FortranCopies* copies, MPI_Request* request);

/* Raises an error in the name of that call. */
int troupe_fortran_refuse_section(const char* call);

/* A Fortran callback takes everything by reference, and integers in place of handles. */
typedef void FortranFunction(void);

int troupe_fortran_Op_create(FortranFunction* function, int commutes, MPI_Op* handle);
int troupe_fortran_Op_create_c(FortranFunction* function, int commutes, MPI_Op* handle);
int troupe_fortran_Comm_create_errhandler(FortranFunction* function, MPI_Errhandler* handle);
int troupe_fortran_File_create_errhandler(FortranFunction* function, MPI_Errhandler* handle);
int troupe_fortran_Session_create_errhandler(FortranFunction* function, MPI_Errhandler* handle);
int troupe_fortran_Win_create_errhandler(FortranFunction* function, MPI_Errhandler* handle);

/* Fortran's attributes are integers: of MPI_ADDRESS_KIND, or *narrow* default ones in the functions
 * of MPI-1. */
#define TROUPE_FORTRAN_ATTRIBUTES(Kind, Handle)                                                   \
  int troupe_fortran_##Kind##_create_key(FortranFunction* copy, FortranFunction* erase, int* key, \
                                         MPI_Aint state, bool is_narrow);                         \
  int troupe_fortran_##Kind##_set(Handle owner, int key, MPI_Aint value);                         \
  int troupe_fortran_##Kind##_get(Handle owner, int key, MPI_Aint* value, int* flag)

TROUPE_FORTRAN_ATTRIBUTES(Comm, MPI_Comm);
TROUPE_FORTRAN_ATTRIBUTES(Type, MPI_Datatype);
TROUPE_FORTRAN_ATTRIBUTES(Win, MPI_Win);

#ifdef __cplusplus
}
#endif
