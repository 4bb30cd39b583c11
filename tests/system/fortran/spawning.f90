! For 2 ranks. It spawns itself through both modules, and stops with the number of a check that fails.
subroutine spawn_with_old_module(program)
  use mpi
  implicit none
  character(*) :: program
  integer :: children, code, codes(3)
  character(8) :: arguments(2, 3)
  character(len(program)) :: programs(2)
  programs = program
  arguments(1, :) = [character(8) :: " first", "a b", ""]
  arguments(2, :) = [character(8) :: "second", "", "unused"]
  codes = -1
  call MPI_Comm_spawn_multiple(2, programs, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 1, &
                               MPI_COMM_WORLD, children, codes, code)
  if (any(codes /= [MPI_SUCCESS, MPI_SUCCESS, -1])) stop 1
  call MPI_Comm_disconnect(children, code)
  call MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, children, &
                      MPI_ERRCODES_IGNORE, code)
  call MPI_Comm_disconnect(children, code)
end subroutine

program spawning
  use mpi_f08
  implicit none
  type(MPI_Comm) :: other
  integer :: rank, size
  character(4096) :: program
  character(8) :: first, second
  character(MPI_MAX_PORT_NAME) :: port, found

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, size)
  call MPI_Comm_get_parent(other)
  if (other /= MPI_COMM_NULL) then
    call get_command_argument(1, first)
    call get_command_argument(2, second)
    if (size == 1 .and. command_argument_count() /= 0) stop 2
    if (size > 1 .and. rank == 0 .and. (first /= "first" .or. second /= "a b")) stop 3
    if (size > 1 .and. rank == 1 .and. command_argument_count() /= merge(1, 2, size == 2)) stop 4
    call MPI_Comm_disconnect(other)
  else
    call get_command_argument(0, program)
    call spawn_with_old_module(program)
    call MPI_Comm_spawn(program, [character(5) :: "first", "a b", ""], 3, MPI_INFO_NULL, 0, &
                        MPI_COMM_WORLD, other, MPI_ERRCODES_IGNORE)
    call MPI_Comm_disconnect(other)
    call MPI_Comm_spawn_multiple(1, [program], MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, &
                                 MPI_COMM_WORLD, other, MPI_ERRCODES_IGNORE)
    call MPI_Comm_disconnect(other)

    if (rank == 0) then
      call MPI_Open_port(MPI_INFO_NULL, port)
      call MPI_Publish_name("service", MPI_INFO_NULL, port)
    end if
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Lookup_name("service  ", MPI_INFO_NULL, found)
    if (rank == 0) call MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, other)
    if (rank == 1) call MPI_Comm_connect(found, MPI_INFO_NULL, 0, MPI_COMM_SELF, other)
    call MPI_Comm_disconnect(other)
    print "(a)", "correct"
  end if
  call MPI_Finalize()
end program
