! Sections and components in calls that outlive their statement, for 2 ranks, with either module.
! It stops with the number of the check that fails.
program array_sections
#ifdef F08
  use mpi_f08
#define HANDLE(kind) type(kind)
#else
  use mpi
#define HANDLE(kind) integer
#endif
  implicit none
  integer, parameter :: n = 3000
  type :: record
    integer :: id
    real(8) :: x
    integer :: v(3)
    character(4) :: name
  end type
  type(record), asynchronous, target :: sent(n), got(n)
  integer, asynchronous :: grid(4, n), exposed(n)
  complex, asynchronous :: z(n)
  integer :: line(n), rank, peer, e, each, turn, class
  integer(MPI_ADDRESS_KIND) :: first, whole
  integer(MPI_ADDRESS_KIND), parameter :: zero = 0, bytes = 4 * n
  logical :: arrived
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Win) :: window
  HANDLE(MPI_File) :: file

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  peer = 1 - rank
  line = [(each, each = 1, n)]
  sent = [(record(each + rank, each, [0, -each, 0], "abcd"), each = 1, n)]
  if (.not. MPI_SUBARRAYS_SUPPORTED) stop 1

  call clear
  call MPI_Irecv(got%x, n, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(1), e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Issend(sent%x, n, MPI_DOUBLE_PRECISION, peer, 0, MPI_COMM_WORLD, requests(2), e)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
  if (any(got%x /= line) .or. any(got%id /= 0)) stop 2

  call MPI_Iallreduce(sent%v(2), grid(2, n:1:-1), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  if (any(grid(2, n:1:-1) /= -2 * line) .or. any(grid(1, :) /= 0)) stop 3

  z = (5, 1)
  call MPI_Iallreduce(MPI_IN_PLACE, z%im, n, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  if (any(z /= (5, 2))) stop 4

  call MPI_Isendrecv(sent%name(1:2), 2 * n, MPI_CHARACTER, peer, 0, got%name(2:3), 2 * n, &
                     MPI_CHARACTER, peer, 0, MPI_COMM_WORLD, requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  if (any(got%name /= "-ab-")) stop 5

  call MPI_Send_init(grid(1, :), n, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(1), e)
  call MPI_Recv_init(got%id, n, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(2), e)
  do turn = 1, 2
    grid(1, :) = turn * line
    call MPI_Startall(2, requests, e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    if (any(got%id /= turn * line)) stop 6
  end do
  call free_requests

  call MPI_Psend_init(grid(1, :), 2, n / 2, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1), e)
  call MPI_Precv_init(got%id, 2, n / 2, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests(2), e)
  do turn = 3, 4
    call MPI_Startall(2, requests, e)
    grid(1, :n / 2) = turn
    call MPI_Pready(0, requests(1), e)
    grid(1, n / 2 + 1:) = turn
    call MPI_Pready(1, requests(1), e)
    arrived = .false.
    do while (.not. arrived)
      call MPI_Parrived(requests(2), 1, arrived, e)
    end do
    if (got(n)%id /= turn) stop 7
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    if (any(got%id /= turn)) stop 8
  end do
  call free_requests

  call clear
  call MPI_Win_create(exposed, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, e)
  call MPI_Win_fence(0, window, e)
  call MPI_Put(sent%id, n, MPI_INTEGER, peer, zero, n, MPI_INTEGER, window, e)
  call MPI_Win_fence(0, window, e)
  call MPI_Get(got%v(3), n, MPI_INTEGER, peer, zero, n, MPI_INTEGER, window, e)
  call MPI_Win_fence(0, window, e)
  if (any(exposed /= line + peer) .or. any(got%v(3) /= line + rank)) stop 9
  call MPI_Win_free(window, e)

  call MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
  call MPI_File_iwrite_at_all(file, rank * bytes, sent%id, n, MPI_INTEGER, requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_File_iread_at_all(file, peer * bytes, got%id, n, MPI_INTEGER, requests(1), e)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
  call MPI_File_read_at_all_begin(file, peer * bytes, got%v(1), n, MPI_INTEGER, e)
  call MPI_File_read_at_all_end(file, got%v(1), MPI_STATUS_IGNORE, e)
  if (any(got%id /= line + peer) .or. any(got%v(1) /= got%id)) stop 10
  call MPI_File_close(file, e)

  call MPI_Get_address(got, whole, e)
  call MPI_Get_address(got%x, first, e)
  if (first - whole /= 8) stop 11

  call MPI_Sendrecv(sent%x, n, MPI_DOUBLE_PRECISION, peer, 0, got%x, n, MPI_DOUBLE_PRECISION, peer, &
                    0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, e)
  if (any(got%x /= line)) stop 12

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, e)
  call MPI_Win_create(got%id, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, e)
  call MPI_Error_class(e, class, turn)
  if (class /= MPI_ERR_BUFFER) stop 13
  call MPI_Finalize(e)
  print "(a)", "correct"
contains
  subroutine clear
    got = record(0, 0, 0, "----")
    grid = 0
  end subroutine
  subroutine free_requests
    call MPI_Request_free(requests(1), e)
    call MPI_Request_free(requests(2), e)
  end subroutine
end program
