"""Parts whose first axes differ in length."""

import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import troupe

needs_two = pytest.mark.skipif(troupe.world().size < 2, reason="needs two ranks")


def part(source, dest, scale=1, rest=(3,)):
    shape = ((source + 2 * dest) % 4 * scale, *rest)
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + 100 * source + dest


def assert_all_equal(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_array_equal(one, other, strict=True)


def raises_now_or_next(comm, call, text):
    with pytest.raises(troupe.MismatchError, match=text):  # noqa: PT012
        call()
        comm.barrier()


@pytest.mark.parametrize("scale", [1, 30_000])
@pytest.mark.parametrize("rest", [(), (3,), (0, 2)])
def test_alltoall_of_a_list(comm, scale, rest):
    ranks = range(comm.size)
    sent = [part(comm.rank, dest, scale, rest) for dest in ranks]
    expected = [part(source, comm.rank, scale, rest) for source in ranks]
    found = comm.alltoall(sent)
    assert type(found) is list
    assert_all_equal(found, expected)
    assert_all_equal(comm.ialltoall(tuple(sent)).wait(), expected)

    out = [np.zeros_like(each, order="F")[::-1] for each in expected] if comm.rank != 1 else None
    found = comm.alltoall([np.asfortranarray(each) for each in sent], out=out)
    assert out is None or found is out
    assert_all_equal(found, expected)


def test_alltoall_of_a_list_in_place(comm):
    parts = [np.full(200_000, 10 * comm.rank + dest) for dest in range(comm.size)]
    comm.alltoall(parts, out=parts[::-1])
    expected = [np.full(200_000, 10 * source + comm.rank) for source in range(comm.size)]
    assert_all_equal(parts[::-1], expected)


@pytest.mark.parametrize("scale", [1, 30_000])
def test_allgather_concatenates(comm, scale):
    own = part(comm.rank, 0, scale)
    expected = np.concatenate([part(rank, 0, scale) for rank in range(comm.size)])
    out = np.zeros_like(expected)

    async def awaited():
        return await comm.iallgather(np.asfortranarray(own), concat=True)

    assert comm.allgather(own, concat=True, out=out) is out
    assert_all_equal(
        [comm.allgather(own, concat=True), asyncio.run(awaited()), out], [expected] * 3
    )


@pytest.mark.parametrize("scale", [1, 30_000])
def test_gather_scatter_and_reduce_scatter(comm, scale):
    rank, ranks = comm.rank, range(comm.size)
    parts = [part(0, dest, scale)[: dest + 1] + rank for dest in ranks]
    own = parts[rank] - rank
    for out in None, np.zeros_like(own):
        assert_all_equal([comm.scatter(None if rank else parts, out=out)], [own])
        total = comm.ireduce_scatter(parts, out=out).wait()
        assert_all_equal([total], [own * comm.size + sum(ranks)])
    joined = comm.gather(own, concat=True)
    assert joined is None if rank else np.array_equal(joined, np.concatenate(parts))


def test_parts_may_be_numbers(comm):
    assert comm.scatter(list(range(comm.size))) == comm.rank
    assert comm.alltoall([comm.rank] * comm.size) == list(range(comm.size))


def test_bad_arguments_do_no_harm_if_all_ranks_pass_them(comm):
    parts = [np.ones(2)] * comm.size
    for call, error, text in [
        (lambda: comm.alltoall(parts * 2), ValueError, f"x has {2 * comm.size} parts"),
        (lambda: comm.alltoall(parts, out=np.ones(2)), TypeError, "must be a list"),
        (lambda: comm.alltoall(parts, out=[]), ValueError, "out has 0 parts"),
        (lambda: comm.allgather(1.0, concat=True), ValueError, "must have a first axis"),
        (lambda: comm.allgather(parts[0], concat="yes"), TypeError, "True or False"),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert comm.allreduce(1) == comm.size


@needs_two
def test_parts_that_differ_on_one_rank_are_reported_to_all(comm):
    parts = [np.ones((2, 3))] * comm.size
    if comm.rank == 0:
        with pytest.raises(ValueError, match=r"x\[1\] is a float64 array of shape \(2, 4\)"):
            comm.alltoall([parts[0], np.ones((2, 4)), *parts[2:]])
    raises_now_or_next(comm, lambda: comm.alltoall(parts), "rank 0 took no part.*first axis")


@needs_two
def test_other_axes_must_agree(comm):
    x = np.ones((comm.rank, 3 + (comm.rank == 1)))
    raises_now_or_next(comm, lambda: comm.allgather(x, concat=True), r"\(any, 4\) with concat")


@needs_two
def test_dtypes_must_agree(comm):
    parts = [np.ones(1, np.int32 if comm.rank == 1 else np.float32)] * comm.size
    raises_now_or_next(comm, lambda: comm.alltoall(parts), "int32 arrays .* in a list")


@needs_two
def test_a_list_does_not_match_an_array(comm):
    x = np.ones((comm.size, 1), np.int64)
    raises_now_or_next(comm, lambda: comm.alltoall(list(x) if comm.rank else x), "in a list")


def test_a_part_of_out_that_does_not_fit_is_reported_to_all(comm):
    parts = [np.ones(100_000)] * comm.size
    out = [np.ones(100_000 + (comm.rank == 0)) for _ in parts]
    raises_now_or_next(comm, lambda: comm.alltoall(parts, out=out), r"out\[0\] is .*\(100001,\)")


def test_an_out_that_does_not_fit_is_reported_to_all(comm):
    out = np.ones(comm.size + (comm.rank == 0))
    text = rf"the ranks' arrays make .*\({comm.size},\)"
    raises_now_or_next(comm, lambda: comm.allgather(np.ones(1), concat=True, out=out), text)
