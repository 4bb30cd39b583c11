! The constants of mpi_f08 that src/fortran/arguments.h knows by their addresses.
module mpi_f08_link_constants
  use, intrinsic :: iso_c_binding, only: c_int
  use mpi_f08_types
  implicit none
  private :: c_int
  integer(c_int), bind(c, name="MPIR_F08_MPI_BOTTOM") :: MPI_BOTTOM
  integer(c_int), bind(c, name="MPIR_F08_MPI_IN_PLACE") :: MPI_IN_PLACE
  type(MPI_Status), bind(c, name="MPIR_F08_MPI_STATUS_IGNORE_OBJ") :: MPI_STATUS_IGNORE
  type(MPI_Status), bind(c, name="MPIR_F08_MPI_STATUSES_IGNORE_OBJ") :: MPI_STATUSES_IGNORE(1)
  integer :: MPI_BUFFER_AUTOMATIC(1), MPI_ERRCODES_IGNORE(1), MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)
  character :: MPI_ARGV_NULL(1), MPI_ARGVS_NULL(1, 1)
end module
