// The `Abi` of the front that is being compiled: what its mpi.h cannot say with types and constants
// alone. Each ABI's file defines these members.
//
//   hash_of(number)             A byte that tells most of the predefined handles apart.
//   fortran_integer_of(number)  What Fortran calls a predefined handle.
//   fortran_key_offset          Fortran's MPI_TAG_UB minus C's, and so for every predefined key.
//   has_fixed_fortran_types     Whether MPI_Abi_get_fortran_info can say which types exist.
//   logical_type_class          MPIX_TYPECLASS_LOGICAL, if the ABI has it.
//   bytes_in(status), is_cancelled(status), set_hidden_fields(status, bytes, cancelled)
//                               The two fields of a status that a program cannot read for itself.
#pragma once

#include <mpi.h>

#include <cstddef>

// An mpi.h names its ABI's file, except for the installed one, which names nothing private.
#ifndef TROUPE_ABI_FILE
#define TROUPE_ABI_FILE "mpi/abi/standard.h"
#endif
#include TROUPE_ABI_FILE

// The Fortran bindings pass their array of integers to C as it is.
static_assert(sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(int));
static_assert(offsetof(MPI_Status, MPI_SOURCE) == MPI_F_SOURCE * sizeof(int));
static_assert(offsetof(MPI_Status, MPI_TAG) == MPI_F_TAG * sizeof(int));
static_assert(offsetof(MPI_Status, MPI_ERROR) == MPI_F_ERROR * sizeof(int));
