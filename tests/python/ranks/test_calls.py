import array
import pickle
import time

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import troupe

DTYPES = [
    *["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"],
    *["float16", "float32", "float64", "longdouble", "complex64", "complex128"],
    ml_dtypes.bfloat16,
]
SHAPES = [(), (0,), (3, 0, 2), (1,), (5, 7), (70_001,)]


def of_rank(rank, shape, dtype=np.int32):
    count = int(np.prod(shape))
    return ((np.arange(count) * (rank + 1) + rank) % 5).astype(dtype).reshape(shape)


def of_all(comm, shape, dtype=np.int32):
    return np.stack([of_rank(rank, shape, dtype) for rank in range(comm.size)])


def assert_same(found, expected):
    assert type(found) is np.ndarray
    assert_array_equal(found, np.asarray(expected), strict=True)


def check_every_call(comm, shape, dtype, arrange=lambda x: x, run=None):
    """`arrange` gives the same values in another layout."""
    run = run or (lambda name, *words, **more: getattr(comm, name)(*words, **more))
    rank, size, root = comm.rank, comm.size, comm.size - 1
    own, everyone = arrange(of_rank(rank, shape, dtype)), of_all(comm, shape, dtype)
    total = everyone.sum(axis=0, dtype=dtype)
    parts, all_parts = (
        arrange(of_rank(rank, (size, *shape), dtype)),
        of_all(comm, (size, *shape), dtype),
    )
    cases = [
        ("allreduce", [own], total),
        ("reduce", [own, "sum", root], total if rank == root else None),
        ("bcast", [own if rank == root else None, root], everyone[root]),
        ("allgather", [own], everyone),
        ("gather", [own, root], everyone if rank == root else None),
        ("scatter", [parts if rank == root else None, root], all_parts[root, rank]),
        ("reduce_scatter", [parts], all_parts.sum(axis=0, dtype=dtype)[rank]),
        ("alltoall", [parts], all_parts[:, rank]),
        ("recv", [(rank - 1) % size, 3], everyone[rank - 1]),
    ]
    for name, words, expected in cases:
        for out in (None, arrange(np.ones(np.shape(expected), dtype))):
            sending = comm.isend(own, (rank + 1) % size, 3) if name == "recv" else None
            found = run(name, *words, out=out)
            if expected is None:
                assert found is None
            else:
                assert_same(found, expected)
                assert found is out or (out is None and not np.shares_memory(found, own))
            assert not sending or sending.wait() is None
    assert_same(own, everyone[rank])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_call_on_every_type(comm, shape, dtype):
    check_every_call(comm, shape, dtype)


@pytest.mark.parametrize("letter", "?bBhHiIlLqQefdgFDG")
def test_each_of_numpys_own_numbers_keeps_its_type(comm, letter):
    x = np.arange(3).astype(letter)
    assert_same(comm.bcast(x if comm.rank == 0 else None), x)


@pytest.mark.parametrize("shape", [(2, 3), (300, 200)])
@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: np.flip(np.flip(x).copy()),
        lambda x: np.stack([x, x], axis=-1)[..., 1],
    ],
)
def test_arrays_that_are_not_contiguous(comm, shape, arrange):
    check_every_call(comm, shape, np.float64, arrange)


@pytest.mark.parametrize("shape", [(2,), (70_001,)])
def test_the_i_forms_match_the_others(comm, shape):
    def run(name, *words, **more):
        if comm.rank == 1:
            return getattr(comm, name)(*words, **more)
        request = getattr(comm, "i" + name)(*words, **more)
        assert request.wait() is request.wait()
        assert request.done()
        return request.wait()

    check_every_call(comm, shape, np.float32, run=run)
    assert run("barrier") is None
    assert run("split", 0).size == comm.size


@pytest.mark.parametrize("dtype", [bool, np.int16])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("prod", np.multiply),
        ("min", np.minimum),
        ("max", np.maximum),
        ("and", np.bitwise_and),
        ("or", np.bitwise_or),
        ("xor", np.bitwise_xor),
    ],
)
def test_operations(comm, dtype, op, function):
    expected = function.reduce(of_all(comm, (9,), dtype), dtype=dtype)
    assert_same(comm.allreduce(of_rank(comm.rank, (9,), dtype), op), expected)


@pytest.mark.parametrize("dtype", ["e", "f", "d", "g", "F", "D", ml_dtypes.bfloat16])
def test_mean(comm, dtype):
    def of(rank):
        return (np.arange(6 * comm.size).reshape(-1, 3) % 4 + 2 * rank).astype(dtype)

    x, mean = of(comm.rank), (of(0) + comm.size - 1).astype(dtype)
    assert_same(comm.allreduce(x, "mean"), mean)
    assert_same(comm.reduce_scatter(x, "mean"), mean[2 * comm.rank : 2 * comm.rank + 2])
    parts = [x[:rank] for rank in range(comm.size)]
    assert_same(comm.reduce_scatter(parts, "mean"), mean[: comm.rank])
    on_root = comm.reduce([x, x], "mean")
    assert on_root is None if comm.rank else np.array_equal(on_root, [mean, mean])
    view = x[:, ::2]
    assert comm.iallreduce(view, "mean", out=view).wait() is view
    assert_same(view, mean[:, ::2])
    assert_same(x[:, 1], of(comm.rank)[:, 1])


def test_a_mean_of_float16_neither_overflows_nor_underflows(comm):
    x = np.array([60_000, 2**-24], np.float16)
    assert_same(comm.allreduce(x, "mean"), x)


@pytest.mark.parametrize("count", [1, 1_000_000])
def test_sendrecv_round_a_ring(comm, count):
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    x = of_rank(comm.rank, (count,))
    request = comm.isendrecv(x, right, None, tag=2)
    assert_same(request.wait(), of_rank(left, (count,)))
    assert request.source == left
    assert comm.sendrecv(x, right, left, out=x) is x
    assert_same(x, of_rank(left, (count,)))


def test_sendrecv_ends_only_once_x_has_gone(comm):
    x = np.ones(3_000_000)
    if comm.rank == 0 and comm.size > 1:
        comm.sendrecv(x, 1, 1)
        x[:] = 0
    if comm.rank == 1:
        comm.send(1, 0)
        time.sleep(0.05)
        assert comm.recv(0).all()


def test_a_sendrecv_that_times_out_still_sends(comm):
    if comm.size > 1:
        with pytest.raises(troupe.TimeoutError, match="no message taken"):
            comm.sendrecv(5, (comm.rank + 1) % comm.size, comm.rank, timeout=0.01)
        assert comm.recv(None) == 5


def test_dup_keeps_its_messages_apart(comm):
    twin = comm.dup() if comm.rank else comm.idup().wait()
    assert (twin.rank, twin.size) == (comm.rank, comm.size)
    comm.send(1, comm.rank)
    twin.send(2, comm.rank)
    assert (twin.recv(None), comm.recv(None)) == (2, 1)
    assert twin.dup().allreduce(1) == comm.size


def test_read_only_arrays_buffers_and_scalars(comm):
    assert_same(comm.allreduce(np.broadcast_to(2.0, (3, 4))), np.full((3, 4), 2.0 * comm.size))
    assert comm.bcast(b"abc").tobytes() == b"abc"
    assert comm.allreduce(1.5) == 1.5 * comm.size
    out = array.array("i", [0])
    assert comm.allreduce(array.array("i", [1]), out=out) is out
    assert out[0] == comm.size


@pytest.mark.parametrize("count", [4, 60_000])
def test_out_may_overlap_x(comm, count):
    x, total = of_rank(comm.rank, (count,)), of_all(comm, (count,)).sum(axis=0, dtype=np.int32)
    assert_same(comm.allreduce(x, out=x), total)
    room = np.append(of_rank(comm.rank, (count,)), np.int32(0))
    assert_same(comm.allreduce(room[:-1], out=room[1:]), total)
    parts = of_rank(comm.rank, (comm.size, count))
    assert_same(comm.alltoall(parts, out=parts), of_all(comm, parts.shape)[:, comm.rank])


def test_a_long_first_axis_is_cut_in_equal_parts(comm):
    whole = np.arange(4 * comm.size).reshape(-1, 2)
    part = whole[2 * comm.rank : 2 * comm.rank + 2]
    assert_same(comm.scatter(whole), part)
    assert_same(comm.reduce_scatter(whole), part * comm.size)
    assert_same(comm.allgather(part, out=np.empty_like(whole)), whole)


def test_messages_keep_their_order_and_tags(comm):
    sizes = [100_000, 1, 0, 5000, 2]
    sends = [comm.isend(np.full(size, size), 0, tag) for tag in (1, 2) for size in sizes]
    if comm.rank == 0:
        for source in range(comm.size):
            receives = [comm.irecv(source, 2) for _ in sizes]
            assert [len(receive.wait()) for receive in reversed(receives)] == sizes[::-1]
        receives = [comm.irecv(None, 1) for _ in range(comm.size * len(sizes))]
        heard = [(len(receive.wait()), receive.source) for receive in receives]
        assert sorted(heard) == sorted((size, rank) for size in sizes for rank in range(comm.size))
    for send in sends:
        send.wait()


def test_split(comm):
    part = comm.split(None if comm.rank == 1 else comm.rank % 2, key=-comm.rank)
    if comm.rank == 1:
        assert part is None
    else:
        mates = [rank for rank in range(comm.size) if rank % 2 == comm.rank % 2 and rank != 1]
        assert part.allgather(comm.rank).tolist() == mates[::-1]


def test_mpi4py_has_the_same_members(comm):
    from mpi4py import MPI

    assert troupe.world().mpi4py() is MPI.COMM_WORLD
    part = comm.split(comm.rank % 2)
    assert part.mpi4py().allgather(comm.rank) == list(range(comm.rank % 2, comm.size, 2))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda c: c.allreduce(np.array([None])), TypeError, "allreduce: the dtype is object"),
        (lambda c: c.send(np.array(["a"]), 0), TypeError, "send: the dtype is str"),
        (lambda c: c.send(np.ones(1, ">f4"), 0), TypeError, "byte order"),
        (lambda c: c.send({1}, 0), TypeError, "send: an object of type set is not an array"),
        (lambda c: c.send(np.ma.array([1]), 0), TypeError, "mask"),
        (lambda c: c.recv(0, out=b"ab"), TypeError, "recv: out is read-only"),
        (lambda c: c.allreduce(1.0, out=np.broadcast_to(1.0, ())), TypeError, "read-only"),
        (lambda c: c.allreduce(1.0, out=np.float64(1)), TypeError, "immutable"),
        (lambda c: c.allreduce(np.ones(2), out=np.ones(3)), ValueError, r"\(3,\), but.*\(2,\)"),
        (lambda c: c.allreduce(1, "median"), ValueError, 'op is "median"'),
        (lambda c: c.allreduce(1, "mean"), TypeError, '"mean" does not apply to int64'),
        (lambda c: c.sendrecv(1, c.rank, c.size), ValueError, "source is"),
        (lambda c: c.allreduce(1j, "max"), TypeError, "does not apply to complex128"),
        (lambda c: c.send(1, -1), ValueError, "dest is -1, but must be from 0 to"),
        (lambda c: c.bcast(1, root=c.size), ValueError, "root is"),
        (lambda c: c.recv(0, -2), ValueError, "tag is -2"),
        (lambda c: c.barrier(timeout=-1), ValueError, "time-out is -1"),
        (lambda c: c.alltoall(np.ones(())), ValueError, "share equally"),
        (lambda c: c.split(-1), ValueError, "color is -1"),
        (lambda c: troupe.world("other"), troupe.Error, "no world named 'other'"),
        (pickle.dumps, TypeError, "troupe.world"),
    ],
)
def test_a_bad_argument_is_named_and_harms_nothing(comm, call, error, text):
    with pytest.raises(error, match=text):
        call(comm)
    assert comm.allreduce(1) == comm.size


def test_a_large_result_is_where_peers_can_map_it(comm):
    total = comm.allreduce(of_rank(comm.rank, (70_001,)))
    with open("/proc/self/maps") as maps:
        blocks = [int(line.split("-")[0], 16) for line in maps if "troupe-heap" in line]
    assert total.ctypes.data in blocks
    assert_same(comm.allreduce(total), total * comm.size)
