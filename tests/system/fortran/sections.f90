! mpi_f08, for 2 ranks. It stops with the number of the check that fails.
program sections
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
  use mpi_f08
  implicit none
  type :: point
    real :: x
    integer :: label
  end type
  type(point), target :: points(3)
  integer, asynchronous :: grid(4, 6), line(6)
  integer, pointer :: exposed(:), labels(:)
  integer :: rank, turn, code, key, each
  integer(MPI_ADDRESS_KIND) :: value
  logical :: found
  type(MPI_Comm) :: copy
  integer, parameter :: constants(6) = [1, 2, 3, 4, 5, 6]
  type(MPI_Request) :: request, other
  type(MPI_Status) :: status
  type(MPI_Win) :: window
  type(c_ptr) :: base

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  line = [(each, each = 1, 6)]

  grid = 0
  call MPI_Irecv(grid(2:4:2, 5:1:-2), 6, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD, request)
  call MPI_Send(line(6:1:-1), 5_MPI_COUNT_KIND, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD)
  call MPI_Wait(request, status)
  if (any(grid(2, :) /= [2, 0, 4, 0, 6, 0]) .or. any(grid(4, :) /= [0, 0, 3, 0, 5, 0])) stop 1
  if (status%MPI_TAG /= 3 .or. request /= MPI_REQUEST_NULL) stop 2

  call MPI_Allreduce_init(grid(1, :), grid(3, :), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
  do turn = 1, 2
    grid(1, :) = turn * line
    call MPI_Start(request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (any(grid(3, :) /= 2 * turn * line)) stop 3
  end do
  call MPI_Request_free(request)

  points = point(0.5, rank)
  labels => points%label
  call MPI_Allgather(labels, 3, MPI_INTEGER, grid(1, :), 3, MPI_INTEGER, MPI_COMM_WORLD)
  if (any(grid(1, :) /= [0, 0, 0, 1, 1, 1])) stop 4

  call MPI_Win_allocate(24_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, window)
  call c_f_pointer(base, exposed, [6])
  exposed = line + rank
  call MPI_Win_fence(0, window)
  call MPI_Get(grid(2, :), 6, MPI_INTEGER, 1 - rank, 0_MPI_ADDRESS_KIND, 6, MPI_INTEGER, window)
  call MPI_Win_fence(0, window)
  if (any(grid(2, :) /= line + 1 - rank)) stop 5
  call MPI_Win_free(window)

  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 2_MPI_ADDRESS_KIND**40)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy)
  call MPI_Comm_get_attr(copy, key, value, found)
  if (.not. found .or. value /= 2_MPI_ADDRESS_KIND**40) stop 6

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Buffer_attach(grid(1, :), 24, code)
  call MPI_Error_class(code, turn)
  if (turn /= MPI_ERR_BUFFER) stop 7

  ! Only what an operation has written goes back.
  grid = 0
  call MPI_Irecv(grid(1, :), 2, MPI_INTEGER, 1 - rank, 4, MPI_COMM_WORLD, request)
  call MPI_Irecv(grid(1, 3:), 2, MPI_INTEGER, 1 - rank, 4, MPI_COMM_WORLD, other)
  call MPI_Send(line, 2, MPI_INTEGER, 1 - rank, 4, MPI_COMM_WORLD)
  call MPI_Send(line(5:), 2, MPI_INTEGER, 1 - rank, 4, MPI_COMM_WORLD)
  call MPI_Wait(other, status)
  call MPI_Wait(request, status)
  if (any(grid(1, :) /= [1, 2, 5, 6, 0, 0])) stop 8
  call broadcast_every_other(constants)

  call MPI_Irecv(grid(1, :), 6, MPI_INTEGER, MPI_PROC_NULL, 0, MPI_COMM_WORLD, request)
  call MPI_Request_free(request, code)
  call MPI_Error_class(code, turn)
  if (turn /= MPI_ERR_REQUEST) stop 9
  call MPI_Finalize()
  print "(a)", "correct"
contains
  subroutine broadcast_every_other(values)
    integer :: values(6)
    call MPI_Bcast(values(::2), 3, MPI_INTEGER, 0, MPI_COMM_SELF)
  end subroutine
end program
