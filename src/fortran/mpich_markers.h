/* The variables through which MPICH's ABI tells C the addresses of Fortran's markers. */
#pragma once

#include "fortran/arguments.h"

extern void *MPI_F_STATUS_IGNORE, *MPI_F_STATUSES_IGNORE, *MPI_F08_STATUS_IGNORE,
    *MPI_F08_STATUSES_IGNORE;
/* NOLINTBEGIN(readability-identifier-naming, misc-definitions-in-headers) */
void* MPI_F_ARGVS_NULL = &mpiprivc_[0];
void* MPI_F_ARGV_NULL = &mpiprivc_[1];
void* MPI_F_ERRCODES_IGNORE = &mpipriv2_.codes_ignore;
/* NOLINTEND(readability-identifier-naming, misc-definitions-in-headers) */

__attribute__((constructor)) static void show_markers_to_c(void) {
  MPI_F_STATUS_IGNORE = &mpipriv1_.status_ignore;
  MPI_F_STATUSES_IGNORE = &mpipriv2_.statuses_ignore;
  MPI_F08_STATUS_IGNORE = &modern_status_ignore;
  MPI_F08_STATUSES_IGNORE = &modern_statuses_ignore;
}
