"""A rank that cannot enter a collective, or that aborts."""

import sys

import numpy as np
import pytest

import troupe

pytestmark = pytest.mark.skipif(troupe.world().size < 2, reason="needs two ranks")


class Unreadable:
    def __init__(self, exception):
        self.exception = exception

    def __dlpack__(self, **_options):
        raise self.exception


def told(comm, call, error, text):
    with pytest.raises(error, match=text):  # noqa: PT012
        call()
        comm.barrier()


CALLS = ["allreduce", "reduce", "allgather", "gather", "alltoall", "reduce_scatter"]
MISTAKES = [
    *[(name, {"x": np.array(["a"])}, TypeError, "the dtype is str") for name in CALLS],
    ("iallreduce", {"op": "median"}, ValueError, 'op is "median"'),
    ("allreduce", {"op": None}, TypeError, "is None, but must be a string"),
    ("allreduce", {"out": np.ones(99)}, ValueError, r"\(99,\)"),
    ("allreduce", {"timeout": -1}, ValueError, "time-out is -1"),
    ("allreduce", {"timeout": "soon"}, TypeError, "'soon'"),
    ("allreduce", {"operation": "sum"}, TypeError, "'operation'"),
    ("allreduce", {"x": Unreadable(KeyError("gone"))}, KeyError, "gone"),
    ("allreduce", {"x": Unreadable(KeyboardInterrupt("now"))}, KeyboardInterrupt, "now"),
    ("bcast", {"root": 99}, ValueError, "root is 99"),
    ("ibcast", {"root": 1.5}, TypeError, r"1\.5"),
    ("bcast", {"out": b"ab"}, TypeError, "read-only"),
    ("scatter", {"root": -1}, ValueError, "root is -1"),
]


def attempt(comm, name, **arguments):
    result = getattr(comm, name)(**{"x": np.ones(comm.size)} | arguments)
    return result.wait() if isinstance(result, troupe.Request) else result


@pytest.mark.parametrize("case", range(len(MISTAKES)))
def test_the_others_learn_who_refused_and_why(comm, case):
    name, mistake, error, text = MISTAKES[case]
    culprit = case % comm.size
    if comm.rank == culprit:
        with pytest.raises(error, match=text):
            attempt(comm, name, **mistake)
    report = f"rank {culprit} took no part, because its call raised {error.__name__}: .*{text}"
    told(comm, lambda: attempt(comm, name), troupe.MismatchError, report)


def test_refusing_alike_harms_nothing(comm):
    for name, mistake, error, text in MISTAKES:
        with pytest.raises(error, match=text):
            attempt(comm, name, **mistake)
    with pytest.raises((TypeError, ValueError)):  # They need not have the same reason.
        comm.allreduce(*([1, "median"] if comm.rank else [None]))
    first, second = comm.iallreduce(1), comm.ibcast(comm.rank, root=1)
    assert (second.wait(), first.wait()) == (1, comm.size)


def test_a_call_waits_only_for_the_refusals_before_it(comm):
    def refuse():
        with pytest.raises(ValueError, match="root is 99"):
            comm.bcast(1, root=99)

    if comm.rank != 0:
        troupe.world().barrier()
    refuse()
    total = comm.iallreduce(1, timeout=20)
    if comm.rank != 0:
        total.wait()
    refuse()
    if comm.rank == 0:
        troupe.world().barrier()
    assert total.wait() == comm.size


def test_the_latest_refusal_is_the_one_that_is_reported(comm):
    with pytest.raises(ValueError, match="color is -1"):
        comm.split(-1)
    if comm.rank == 0:
        with pytest.raises(ValueError, match="color is -2"):
            comm.split(-2)
    told(comm, lambda: comm.split(0), troupe.MismatchError, "color is -2")


def test_a_second_try_does_not_get_the_next_broadcast(comm):
    if comm.rank == 0:
        comm.bcast(1)
        comm.bcast(2)
    troupe.world().barrier()
    if comm.rank == 1:
        with pytest.raises(TypeError):
            comm.bcast(out=b"ab")
        with pytest.raises(troupe.MismatchError, match="rank 1 took no part"):
            comm.bcast()
    assert comm.shrink().allreduce(1) == comm.size


def test_aborting_reaches_those_who_wait_in_any_part(comm):
    part = comm.split(0).split(0)
    sibling = troupe.world().split(0)
    sibling.barrier()
    troupe.world().barrier()
    if comm.rank == 0:
        comm.abort("no more \udcff data")
    for each in (part, comm):
        with pytest.raises(troupe.Error, match=r"rank 0 has aborted .*: no more \\udcff data"):
            each.recv(0)
    assert sibling.allreduce(1) == comm.shrink().allreduce(1) == comm.size


def test_a_block_aborts_only_if_it_goes_wrong(comm):
    with comm as same:
        assert same is comm
    with pytest.raises(SystemExit), comm:
        sys.exit(0)
    assert comm.allreduce(1) == comm.size
    troupe.world().barrier()
    if comm.rank == 1:
        with pytest.raises(KeyError), comm:
            raise KeyError("station")
    with pytest.raises(troupe.Error, match=r"rank 1 has aborted .*: KeyError: 'station'"):
        comm.allreduce(1)
