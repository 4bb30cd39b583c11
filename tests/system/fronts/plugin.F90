! Sums x in place and uses the other markers. It gives -1 if one of them was taken for real memory.
subroutine total(x, number) bind(c)
#if defined(F08)
  use mpi_f08
  implicit none
  type(MPI_Comm) :: comm, graph
#elif defined(MODULE)
  use mpi
  implicit none
  integer :: comm, graph
#else
  implicit none
  include 'mpif.h'
  integer :: comm, graph
#endif
  integer :: x, number, code, none(1), sources, destinations
  logical :: weighted
  comm = transfer(number, comm)
  call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_INTEGER, MPI_SUM, comm, code)
  if (code /= MPI_SUCCESS) return
  call MPI_Recv(MPI_BOTTOM, 0, MPI_INTEGER, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE, code)
  if (any(transfer(MPI_STATUS_IGNORE, none) /= 0)) x = -1
  call MPI_Dist_graph_create_adjacent(comm, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                      MPI_INFO_NULL, .false., graph, code)
  call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, code)
  if (weighted) x = -1
end subroutine
