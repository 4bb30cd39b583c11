! Callbacks are given Fortran's handles. It stops with the number of the check that fails.
module recorders
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi_f08
  implicit none
  type(MPI_Comm) :: failed_comm = MPI_COMM_NULL
  type(MPI_Win) :: failed_window = MPI_WIN_NULL
  integer :: failed_code = MPI_SUCCESS
contains
  subroutine on_comm_error(comm, code)
    type(MPI_Comm) :: comm
    integer :: code
    failed_comm = comm
    failed_code = code
  end subroutine

  subroutine on_window_error(window, code)
    type(MPI_Win) :: window
    integer :: code
    failed_window = window
    failed_code = code
  end subroutine

  subroutine add(in, in_out, count, datatype)
    type(c_ptr), value :: in, in_out
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: left(:), right(:)
    if (datatype /= MPI_INTEGER) stop 1
    call c_f_pointer(in, left, [count])
    call c_f_pointer(in_out, right, [count])
    right = left + right
  end subroutine
end module

program callbacks
  use recorders
  implicit none
  type(MPI_Errhandler) :: handler
  type(MPI_Op) :: operation
  type(MPI_Win) :: window
  type(c_ptr) :: base
  integer :: sums(2) = [10, 20]

  call MPI_Init()
  call MPI_Op_create(add, .true., operation)
  call MPI_Reduce_local([1, 2], sums, 2, MPI_INTEGER, operation)
  if (any(sums /= [11, 22])) stop 2

  call MPI_Comm_create_errhandler(on_comm_error, handler)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler)
  call MPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_TAG)
  if (failed_comm /= MPI_COMM_WORLD .or. failed_code /= MPI_ERR_TAG) stop 3

  call MPI_Win_allocate(4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, window)
  call MPI_Win_create_errhandler(on_window_error, handler)
  call MPI_Win_set_errhandler(window, handler)
  call MPI_Win_call_errhandler(window, MPI_ERR_RANK)
  if (failed_window /= window .or. failed_code /= MPI_ERR_RANK) stop 4
  call MPI_Win_free(window)
  call MPI_Finalize()
  print "(a)", "correct"
end program
