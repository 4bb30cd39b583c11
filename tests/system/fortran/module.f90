! For 2 ranks. It stops with the number of the check that fails.
program with_module
  use mpi
  implicit none
  integer :: code, rank, info, length, kind, grid, window, sizes(1), place(1), received(2)
  integer(MPI_ADDRESS_KIND) :: address
  integer, volatile :: value
  logical :: found, wraps(1)
  character(12) :: text
  character(MPI_MAX_ERROR_STRING) :: message

  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)

  call MPI_Info_create(info, code)
  call MPI_Info_set(info, "  key ", " two words   ", code)
  text = "untouched"
  length = len(text)
  call MPI_Info_get_string(info, "other", length, text, found, code)
  if (found .or. text /= "untouched" .or. length /= 12) stop 1
  length = 5
  call MPI_Info_get_string(info, "key", length, text, found, code)
  if (.not. found .or. text /= "two w" .or. length /= 9) stop 2

  call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.true.], .false., grid, code)
  call MPI_Cart_get(grid, 1, sizes, wraps, place, code)
  if (.not. wraps(1) .or. place(1) /= rank) stop 3
  call MPI_Alltoallw([rank, 10 + rank], [1, 1], [0, 4], [MPI_INTEGER, MPI_INTEGER], &
                     received, [1, 1], [0, 4], [MPI_INTEGER, MPI_INTEGER], grid, code)
  if (any(received /= 10 * rank + [0, 1])) stop 4

  value = 5 + rank
  call MPI_Get_address(value, address, code)
  call MPI_Type_create_hindexed(1, [1], [address], MPI_INTEGER, kind, code)
  call MPI_Type_commit(kind, code)
  call MPI_Bcast(MPI_BOTTOM, 1, kind, 1, grid, code)
  if (value /= 6) stop 5

  call MPI_Win_create(value, 4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, grid, window, code)
  call MPI_Win_get_attr(window, MPI_WIN_SIZE, address, found, code)
  if (address /= 4) stop 6
  call MPI_Win_free(window, code)
  if (window /= MPI_WIN_NULL) stop 7

  call MPI_Comm_set_errhandler(grid, MPI_ERRORS_RETURN, code)
  call MPI_Send(value, 1, MPI_INTEGER, 9, 0, grid, kind)
  call MPI_Error_string(kind, message, length, code)
  if (index(message, "MPI_Send: the destination rank is 9") == 0 .or. length /= len_trim(message)) stop 8
  call MPI_Sizeof(address, length, code)
  if (length /= 8) stop 9
  call MPI_Finalize(code)
  print "(a)", "correct"
end program
