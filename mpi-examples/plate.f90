! Relaxes the temperature of a plate whose edges are held, until it is the plane that they lie in.
!
! Each rank has a band of rows. A row of a Fortran array is not contiguous, and mpi_f08 takes such a
! section as it is, even in a call that does not wait.
program plate
  use mpi_f08
  implicit none
  integer, parameter :: rows = 6, columns = 20
  real(8), asynchronous :: heat(0:rows + 1, 0:columns + 1)
  real(8) :: exact(0:rows + 1, 0:columns + 1), next(rows, columns), change, error
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, above, below, row, column, steps

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  above = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  below = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)

  forall (row = 0:rows + 1, column = 0:columns + 1) exact(row, column) = rank * rows + row + 2 * column
  heat = exact
  heat(1:rows, 1:columns) = 0

  do steps = 1, 100000
    call MPI_Irecv(heat(0, 1:columns), columns, MPI_REAL8, above, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Irecv(heat(rows + 1, 1:columns), columns, MPI_REAL8, below, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Isend(heat(1, 1:columns), columns, MPI_REAL8, above, 0, MPI_COMM_WORLD, requests(3))
    call MPI_Isend(heat(rows, 1:columns), columns, MPI_REAL8, below, 0, MPI_COMM_WORLD, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)

    next = (heat(0:rows - 1, 1:columns) + heat(2:rows + 1, 1:columns) &
            + heat(1:rows, 0:columns - 1) + heat(1:rows, 2:columns + 1)) / 4
    change = maxval(abs(next - heat(1:rows, 1:columns)))
    heat(1:rows, 1:columns) = next
    call MPI_Allreduce(MPI_IN_PLACE, change, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD)
    if (change < 1d-6) exit
  end do

  error = maxval(abs(heat - exact))
  call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD)
  if (rank == 0) print '(i0, " steps on ", i0, " ranks: ", a)', steps, ranks, trim(merge("correct", "WRONG  ", error < 1d-2))
  call MPI_Finalize()
  if (error >= 1d-2) error stop
end program
