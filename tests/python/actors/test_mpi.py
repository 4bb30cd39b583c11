"""MPI code inside actors."""

import ctypes
import os
import runpy
from pathlib import Path

import pytest
import ray

import troupe
from mpich_programs import library_for_mpich
from troupe.ray import form_world

LIBRARY = str(Path(troupe.__file__).parent / "lib/libmpi_abi.so.1")


def test_the_first_world_is_comm_world_for_good(hire, ask):
    def use_both():
        from mpi4py import MPI

        second = troupe.world("second").mpi4py()
        return MPI.COMM_WORLD.allgather(second.rank), second.allreduce(1)

    def through_c():
        mpi = ctypes.CDLL(LIBRARY)
        size, comm_world = ctypes.c_int(), ctypes.c_void_p(0x101)
        codes = [mpi.MPI_Init(None, None), mpi.MPI_Comm_size(comm_world, ctypes.byref(size))]
        return [*codes, mpi.MPI_Barrier(comm_world), mpi.MPI_Finalize(), size.value]

    def abort():
        from mpi4py import MPI

        second = troupe.world("second")
        if second.rank == 0:
            return second.mpi4py().Abort(7)
        with pytest.raises(MPI.Exception, match="rank 0 called MPI_Abort with code 7"):
            second.mpi4py().recv(source=0)
        with pytest.raises(troupe.PeerLostError):
            second.barrier()

    def err_fatally():
        from mpi4py import MPI

        if MPI.COMM_WORLD.rank == 0:
            MPI.COMM_WORLD.Set_errhandler(MPI.ERRORS_ARE_FATAL)
        with pytest.raises(MPI.Exception, match="rank is 17"):
            MPI.COMM_WORLD.Recv(bytearray(1), 0 if MPI.COMM_WORLD.rank else 17)

    actors = hire(2)
    first, _ = form_world(actors), form_world(actors[::-1], "second")
    assert ask(actors, use_both) == [([1, 0], 2)] * 2
    first.close()
    ask(actors, abort)
    for _ in range(2):
        assert ask(actors, through_c) == [[0, 0, 0, 0, 2]] * 2
    ask(actors, err_fatally)
    with form_world(actors):
        assert ask(actors, lambda: int(troupe.world().allreduce(1))) == [2, 2]


ACTORS_FILE = """
import ctypes, os
from mpi4py import MPI

LIBRARY = ctypes.CDLL(os.environ["LIBRARY"])
COMM = MPI.COMM_WORLD
try:
    COMM.Get_rank()
except MPI.Exception as error:
    assert "not been initialised" in str(error)
else:
    raise AssertionError("there is no world yet")

def count_ranks():
    try:
        COMM.send(1, dest=17)
    except MPI.Exception:  # As is usual with mpi4py, that harms nothing.
        return COMM.allreduce(1), LIBRARY.count_ranks()
"""


def test_a_runtime_env_lets_mpi_be_loaded_before_the_world_is_formed(hire, tmp_path):
    class Early:
        def __init__(self):
            self.file = runpy.run_path(str(tmp_path / "actors_file.py"))

        def count_ranks(self):
            return self.file["count_ranks"]()

    (tmp_path / "actors_file.py").write_text(ACTORS_FILE)
    library = library_for_mpich(Path(os.environ["MPICH_PREFIX"]), tmp_path)
    own = {"env_vars": {"LIBRARY": str(library)}}
    environment = troupe.ray.runtime_env(own)
    assert own == {"env_vars": {"LIBRARY": str(library)}}
    assert str(Path(troupe.__file__).parent) not in str(environment)
    actors = hire(2, Early, runtime_env=environment)
    form_world(actors)
    assert ray.get([actor.count_ranks.remote() for actor in actors], timeout=60) == [(2, 2)] * 2


def test_initialising_too_early_is_explained(hire, ask):
    def initialise():
        return ctypes.CDLL(LIBRARY).MPI_Init(0, 0)

    actors = hire(1)
    assert ask(actors, initialise) == [0]
    with pytest.raises(troupe.Error, match=r"rank 0 .* too early.* form the world before"):
        form_world(actors)


def test_a_function_runs_on_every_rank():
    def work(factor):
        from mpi4py import MPI

        return factor * troupe.world().rank, MPI.COMM_WORLD.allreduce(1)

    assert troupe.ray.run(work, ranks=3, args=[10]) == [(0, 3), (10, 3), (20, 3)]


def test_a_rank_that_raises_stops_the_others():
    def work():
        if troupe.world().rank == 1:
            raise KeyError("the cause")
        troupe.world().barrier()

    with pytest.raises(KeyError, match=r"(?s)in work.*the cause") as caught:
        troupe.ray.run(work, ranks=2)
    assert "rank 1" in str(caught.value)
    assert all(group["state"] == "REMOVED" for group in ray.util.placement_group_table().values())


def test_a_library_of_another_mpi_joins_the_world_or_is_refused(hire, ask, tmp_path):
    def count_ranks():
        return ctypes.CDLL(library).count_ranks()

    def start_open_mpi():
        return ctypes.CDLL("libmpi.so.40").MPI_Init(None, None)

    library = str(library_for_mpich(Path(os.environ["MPICH_PREFIX"]), tmp_path))
    actors = hire(2)
    with form_world(actors):
        assert ask(actors, count_ranks) == [2, 2]
        ask(actors, lambda: bool(ctypes.CDLL("libmpi.so.40")))
        with pytest.raises(troupe.Error, match=r"initialised another MPI \(.*libmpi.so.40\)"):
            ask(actors[:1], start_open_mpi)
    with pytest.raises(troupe.Error, match=r"in rank 0 .* initialised another MPI"):
        form_world(actors)
