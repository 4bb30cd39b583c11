"""Dicts, lists and tuples of arrays."""

import collections
import gc
import random

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import troupe

needs_two = pytest.mark.skipif(troupe.world().size < 2, reason="needs two ranks")
Pair = collections.namedtuple("Pair", ["weight", "bias"])


def map_leaves(function, tree, *others):
    if tree is None:
        return None
    if isinstance(tree, dict):
        return type(tree)(
            (key, map_leaves(function, tree[key], *(each[key] for each in others))) for key in tree
        )
    if isinstance(tree, list | tuple):
        items = [map_leaves(function, *each) for each in zip(tree, *others, strict=True)]
        return Pair(*items) if isinstance(tree, Pair) else type(tree)(items)
    return function(tree, *others)


def assert_same(found, expected):
    """Whatever the order of their keys."""
    assert type(found) is type(expected) or isinstance(expected, np.generic)
    if isinstance(expected, dict):
        assert set(found) == set(expected)
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif expected is not None:
        assert_array_equal(found, np.asarray(expected), strict=True)


def tree_of(rank, first=(), scale=1, seed=0):
    """Each rank has its keys in another order. `first` goes before every shape."""

    def leaf(number, dtype, *shape):
        shape = (*first, *shape)
        values = np.arange(np.prod(shape, dtype=int)) * (rank + 1) + number + seed
        return (values % 7).astype(dtype).reshape(shape)

    items = [
        ("a", leaf(1, "f4", 5, 3 * scale)),
        ("b", leaf(2, "f4", 5, 3 * scale)),
        ("strided", np.asfortranarray(leaf(3, "f8", 4, 2 * scale))),
        (7, [leaf(4, "i8"), None, (leaf(5, "f4", 0, 2), leaf(6, ml_dtypes.bfloat16, 3))]),
        (("it's", 1), Pair(leaf(7, "f4", 101 * scale), leaf(8, "i1", 3))),
        ("ordered", collections.OrderedDict(z=leaf(9, "f8", 1), empty={})),
    ]
    random.Random(rank).shuffle(items)
    return dict(items)


def stack(*leaves):
    return np.stack(leaves)


def add(*leaves):
    return stack(*leaves).sum(axis=0, dtype=leaves[0].dtype)


def blank_like(tree):
    """With its keys in reverse."""
    return dict(reversed(map_leaves(np.ones_like, tree).items()))


def raises_on_all(comm, call, text):
    with pytest.raises(troupe.MismatchError, match=text):  # noqa: PT012
        call()
        comm.barrier()


@pytest.mark.parametrize("scale", [1, 3000])
def test_every_call(comm, scale):
    rank, size, root = comm.rank, comm.size, comm.size - 1
    everyone = [tree_of(each, (), scale) for each in range(size)]
    wholes = [tree_of(each, (size,), scale) for each in range(size)]
    own, whole = everyone[rank], wholes[rank]
    total, stacked = map_leaves(add, *everyone), map_leaves(stack, *everyone)

    def own_row(tree):
        return map_leaves(lambda leaf: leaf[rank, ...], tree)

    for name, words, expected in [
        ("allreduce", [own], total),
        ("reduce", [own, "sum", root], total if rank == root else None),
        ("bcast", [own if rank == root else None, root], everyone[root]),
        ("allgather", [own], stacked),
        ("gather", [own, root], stacked if rank == root else None),
        ("scatter", [whole if rank == root else None, root], own_row(wholes[root])),
        ("reduce_scatter", [whole], own_row(map_leaves(add, *wholes))),
        ("alltoall", [whole], map_leaves(stack, *map(own_row, wholes))),
        ("sendrecv", [own, (rank + 1) % size, (rank - 1) % size], everyone[rank - 1]),
    ]:
        assert_same(getattr(comm, name)(*words), expected)
        out = expected and blank_like(expected)
        assert getattr(comm, "i" + name)(*words, out=out).wait() is out
        assert_same(out, expected)
    assert_same(own, tree_of(rank, (), scale))


@pytest.mark.parametrize("scale", [1, 3000])
def test_parts_of_unequal_length(comm, scale):
    rank, ranks, root = comm.rank, range(comm.size), comm.size - 1

    def part(source, dest):
        return tree_of(source + dest, ((dest + 1) % 3,), scale, seed=source)

    joined = map_leaves(lambda *leaves: np.concatenate(leaves), *(part(0, each) for each in ranks))
    parts = [part(rank, dest) for dest in ranks]
    for call, words, options, expected in [
        (comm.allgather, [part(0, rank)], {"concat": True}, joined),
        (comm.gather, [part(0, rank), root], {"concat": True}, joined if rank == root else None),
        (comm.scatter, [parts if rank == root else None, root], {}, part(root, rank)),
        (comm.reduce_scatter, [parts], {}, map_leaves(add, *(part(each, rank) for each in ranks))),
    ]:
        assert_same(call(*words, **options), expected)
        out = expected and blank_like(expected)
        assert call(*words, **options, out=out) is out
        assert_same(out, expected)

    parts = [part(dest, rank) for dest in ranks]
    expected = [part(rank, source) for source in ranks]
    assert_same(comm.alltoall(parts), expected)
    assert_same(comm.alltoall(parts, out=list(map(blank_like, expected))), expected)


@pytest.mark.parametrize("count", [3, 60])
def test_a_reduction_of_long_and_short_leaves(comm, count):
    """Those in `out` are apart in memory, and a new result's are mostly in one run."""
    lengths = random.Random(count).choices([1, 40, 300, 1000, 9000], k=count - 1)

    def leaves(rank):
        return {
            i: np.arange(comm.size * n, dtype="i4") * (rank + 1) + i
            for i, n in enumerate([9000, *lengths])
        }

    x, total = leaves(comm.rank), map_leaves(add, *map(leaves, range(comm.size)))
    part = map_leaves(lambda leaf: np.split(leaf, comm.size)[comm.rank], total)
    for _ in range(20):  # A communicator begins to use shared memory only after some calls.
        assert_same(comm.allreduce(x), total)
    assert_same(comm.allreduce(x, out=blank_like(x)), total)
    assert_same(comm.reduce_scatter(x, out=blank_like(part)), part)
    assert_same(comm.reduce(x, out=blank_like(x)), None if comm.rank else total)
    assert_same(comm.allreduce(x, out=x), total)


def test_a_result_keeps_the_callers_order_and_classes(comm):
    state = collections.OrderedDict(tree_of(comm.rank))
    state.move_to_end("a")
    state._metadata = {"": {"version": 2}}
    lists, total = comm.allreduce((collections.defaultdict(list, k=1.0), state))
    assert (list(total), total._metadata) == (list(state), state._metadata)
    assert (lists["k"], lists["other"]) == (comm.size, [])
    assert list(comm.bcast(tree_of(comm.rank))) == list(tree_of(0))


def test_a_tree_may_have_no_leaves(comm):
    empty, parts = {"none": None}, [()] * comm.size
    for call in (
        comm.allreduce,
        comm.bcast,
        comm.scatter,
        comm.allgather,
        comm.alltoall,
        comm.reduce_scatter,
    ):
        assert call(empty) == empty
    assert comm.allgather(empty, concat=True) == comm.sendrecv(empty, comm.rank, None) == empty
    assert (comm.scatter(parts), comm.reduce_scatter(parts), comm.alltoall(parts)) == (
        (),
        (),
        parts,
    )


def test_a_named_tuple_whose_class_the_receiver_cannot_find(comm):
    local = collections.namedtuple("Local", "x y")
    found = comm.sendrecv(local(1, 2), comm.rank, comm.rank)
    assert (type(found).__name__, found.x, found.y) == ("Local", 1, 2)


@pytest.mark.parametrize("count", [3, 300_000])
def test_in_place_with_tied_weights(comm, count):
    def model(rank):
        tied = np.arange(count, dtype="f4") % 5 + rank
        return {"in": tied, "other": np.full(count, rank, "f4"), "out": tied, "part": tied[::2]}

    expected = map_leaves(add, *map(model, range(comm.size)))
    for make_out in (lambda x: x), dict:
        x = model(comm.rank)
        comm.allreduce(x, out=make_out(x))
        assert_same(x, expected)
    x = model(comm.rank)
    assert comm.bcast(out=x) is x
    assert_same(x, model(0))


def test_out_may_swap_the_leaves_of_x(comm):
    one, two = np.full(100_000, 1), np.full(100_000, 2)
    comm.allreduce([one, two], out=[two, one])
    assert set(one) == {2 * comm.size}
    assert set(two) == {comm.size}
    comm.sendrecv([one, two], comm.rank, comm.rank, out=[two, one])
    assert (set(one), set(two)) == ({comm.size}, {2 * comm.size})


def test_keeping_a_scalar_of_a_result_keeps_no_more(comm):
    total = comm.allreduce({"loss": 1.0, "u": np.ones(10_000), "v": np.ones(10_000)})
    assert total["loss"].base is not total["u"].base
    kept = total.pop("v")
    del total
    gc.collect()
    comm.allreduce({"u": np.zeros(10_000), "v": np.zeros(10_000)})
    assert set(kept) == {comm.size}


@needs_two
@pytest.mark.parametrize("name", ["allreduce", "gather"])
@pytest.mark.parametrize(
    ("odd", "text"),
    [
        ({"v": [np.ones(2), np.ones(3)]}, r"x\['w'\] is missing, but rank 0 has a list or tuple"),
        ({"w": [np.ones(3), np.ones(2)]}, r"x\['w'\]\[0\] is .*\(3,\), but rank 0 has .*\(2,\)"),
        ({"w": [np.ones(2), np.ones(3, int)]}, r"x\['w'\]\[1\] is a int64 .* has a float64"),
        ({"w": [np.ones(2), None]}, r"x\['w'\]\[1\] is None"),
        ({"w": [np.ones(2), np.ones(3), 1]}, r"x\['w'\]\[2\] is .* rank 0 has nothing there"),
        ({"w": {0: np.ones(2), 1: np.ones(3)}}, r"x\['w'\] is a dict of 2"),
    ],
)
def test_trees_that_differ(comm, name, odd, text):
    x = odd if comm.rank == 1 else {"w": [np.ones(2), np.ones(3)]}
    with pytest.raises(troupe.MismatchError, match="on rank 1, " + text):
        getattr(comm, name)(x)


@needs_two
def test_a_tree_does_not_match_an_array(comm):
    raises_on_all(comm, lambda: comm.allreduce([1.0] if comm.rank else 1.0), "a tree of arrays")


@needs_two
def test_the_parts_of_a_reduction_must_agree(comm):
    parts = [{"w": np.ones(1 + (comm.rank == dest == 1))} for dest in range(comm.size)]
    raises_on_all(comm, lambda: comm.reduce_scatter(parts), r"x\[1\]\['w'\] has a first axis of 2")


@needs_two
@pytest.mark.parametrize(
    ("x", "out", "text"),
    [
        ({"w": np.ones(2)}, {"w": np.ones(3)}, r"out\['w'\] is .*\(3,\), but the root"),
        ({"w": np.ones(2)}, np.ones(2), "gives a dict of 1"),
        (np.ones(2), {"w": np.ones(2)}, "out is a tree of 1 array"),
    ],
)
def test_an_out_that_does_not_fit_a_broadcast(comm, x, out, text):
    raises_on_all(comm, lambda: comm.bcast(x, out=out if comm.rank == 1 else None), text)


def test_a_message_that_does_not_fit_is_not_lost(comm):
    tree = {"w": np.arange(100_000), "b": np.ones(2)}
    for x, out, text in [
        (tree, {"w": np.arange(100_000)}, r"out\['b'\] is missing"),
        (tree, np.ones(2), "sent a dict of 2"),
        (np.ones(2), tree, "out is a tree of 2 arrays"),
    ]:
        sending = comm.isend(x, comm.rank)
        with pytest.raises(troupe.MismatchError, match=text) as caught:
            comm.recv(comm.rank, out=out)
        assert_same(caught.value.received, x)
        sending.wait()


def test_bad_trees_are_named_and_harm_nothing(comm):
    cycle = []
    cycle.append(cycle)
    for call, error, text in [
        (lambda: comm.allreduce({"a": [1, "two"]}), TypeError, r"x\['a'\]\[1\], .* type str"),
        (lambda: comm.send(Pair(1, np.array([None])), 0), TypeError, r"x\.bias, the dtype is obj"),
        (lambda: comm.allreduce({1.5: 1}), TypeError, r"the key 1\.5"),
        (lambda: comm.allreduce(cycle), ValueError, "contains itself"),
        (lambda: comm.allreduce({"z": 1j}, "max"), TypeError, r"x\['z'\], op \"max\""),
        (lambda: comm.allreduce([1, 2], out=[np.array(1)]), ValueError, r"out\[1\] is missing"),
        (lambda: comm.allreduce([1], out=[1]), TypeError, r"out\[0\], .* immutable"),
        (lambda: comm.alltoall({"s": 1}), ValueError, r"x\['s'\] has shape \(\)"),
        (lambda: comm.allgather([1], concat=True), ValueError, r"x\[0\] has shape \(\)"),
        (lambda: comm.reduce_scatter([1] * 9), ValueError, "put it in a dict"),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert comm.allreduce([1]) == [comm.size]


def test_other_containers_are_told_how_to_become_trees(comm):
    tree = {"w": np.ones(2)}
    for x, cure in (iter(tree), "list"), (tree.values(), "list"), (tree.keys().mapping, "dict"):
        with pytest.raises(TypeError, match=f"convert it with {cure}"):
            comm.allreduce(x)
