import asyncio
import collections
import functools
import itertools
import random
import re
import sys

import ml_dtypes
import numpy as np
import pytest
import ray

import troupe
from troupe import Shard
from troupe.ray import reshard

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Actors cannot import it.

WHOLE = np.arange(7 * 5 * 3001, dtype=np.float32).reshape(7, 5, 3001)


@pytest.fixture
def move(veterans, start):
    """Gives each actor its arguments, and returns what it gets or raises."""

    def attempt(plan, arguments):
        try:
            return plan.move(**{"timeout": 30} | arguments)
        except (TypeError, ValueError, troupe.Error) as error:
            return error

    def on_all(plan, *arguments):
        calls = [
            start([actor], functools.partial(attempt, plan, own))[0]
            for actor, own in zip(veterans, arguments, strict=False)
        ]
        return ray.get(calls, timeout=60)

    return on_all


@pytest.mark.parametrize(
    ("source_axis", "target_axis", "sizes"),
    [(0, 0, None), (0, -1, None), (2, 1, [4, 0, 1]), (1, 1, [0, 0, 5])],
)
def test_any_split_to_any_other(veterans, move, source_axis, target_axis, sizes):
    axes = {"source_axis": source_axis, "target_axis": target_axis}
    due = np.array_split(WHOLE, np.cumsum(sizes)[:-1] if sizes else 3, target_axis)
    # Two actors are on both sides, in opposite orders.
    with reshard(veterans[:3], veterans[:0:-1], sizes=sizes, **axes) as plan:
        for edges in ([1, 3], [4, 4]):
            shards = [{"shard": shard} for shard in np.split(WHOLE, edges, source_axis)]
            nothing, *got = move(plan, *shards, {})
            assert nothing is None
            for array, part in zip(got[::-1], due, strict=True):
                np.testing.assert_array_equal(array, part, strict=True)


def test_out_may_be_the_shard(veterans):
    shards = [np.full(1 << 20, place) for place in range(2)]
    with reshard(veterans[:2], veterans[1::-1]) as plan:

        def swap(shard):
            own = shard.copy()
            return set(plan.move(own, out=own).tolist())

        calls = [
            actor.__ray_call__.remote(lambda _self, shard: swap(shard), shard)
            for actor, shard in zip(veterans, shards, strict=False)
        ]
        assert ray.get(calls, timeout=60) == [{1}, {0}]


def test_mistakes_reach_every_member_and_spoil_nothing(veterans, move):
    good = {"shard": np.ones((2, 3))}
    with reshard(veterans[:2], veterans[2:3], sizes=[4]) as plan:
        for words, arguments in [
            (
                "(2, 3) and source 1 a float64 array of shape (2, 4)",
                [{"shard": np.ones((2, 4))}, {}],
            ),
            ("source 1 a int8", [{"shard": np.ones((2, 3), "int8")}, {}]),
            ("sizes add up to 4", [{"shard": np.ones((3, 3))}, {}]),
            ("shard is None", [{}, {}]),
            ("must hold numbers", [{"shard": np.ones((2, 3), "g")}, {}]),
            ("must hold numbers", [{"shard": np.array(["a"])}, {}]),
            ("is no source", [good, good]),
            ("kind is 'pandas'", [good, {"kind": "pandas"}]),
            ("out is read-only", [good, {"out": np.ones((4, 3))}]),
        ]:
            assert [words in str(error) for error in move(plan, good, *arguments)] == [True] * 3
        assert move(plan, good, good, {})[2].sum() == 12
    assert "closed" in str(move(plan, good)[0])


def test_out_and_the_async_form(veterans, ask):
    def into_out():
        out = np.zeros((3, 2)).T
        with pytest.raises(troupe.MismatchError, match=r"out is .* \(3, 2\), but .* \(2, 3\)"):
            plan.move(out, out=out.T)
        assert asyncio.run(plan.move_async(np.arange(6.0).reshape(2, 3), out=out)) is out
        return out.tolist()

    with reshard(veterans[:1], veterans[:1]) as plan:
        assert ask(veterans[:1], into_out) == [[[0, 1, 2], [3, 4, 5]]]


def part(whole, *index):
    return Shard(whole[index], [each.start or 0 for each in index], whole.shape)


def test_random_layouts_in_a_tree(veterans, start):
    def tiles(draw, shape):
        cuts = [[0, *sorted(draw.choices(range(n + 1), k=draw.randrange(3))), n] for n in shape]
        spans = [[slice(*ends) for ends in itertools.pairwise(each)] for each in cuts]
        return [(*index, ...)[: len(shape) or 1] for index in itertools.product(*spans)]

    def shards(whole, indices):
        if not whole.ndim:
            return whole
        nothing = [(slice(0, 0),) * whole.ndim]
        return [part(whole, *index) for index in indices or nothing]

    def play(rank):
        draw = random.Random(7)
        wholes, held, out = {}, {}, {}
        for name in range(60):
            shape = draw.choices(range(9), k=draw.randrange(4))
            whole = wholes[name] = np.arange(1, np.prod(shape) + 1).reshape(shape)
            # Two tilings, so that copies overlap in any way. The first is complete.
            first, second = tiles(draw, shape), tiles(draw, shape)
            owners = draw.choices(range(2), k=len(first))
            own = [index for index, owner in zip(first, owners, strict=True) if owner == rank]
            held[name] = shards(whole, second[::2] if rank == 2 else own)
            wanted = [tiles(draw, shape)[::2] for _ in range(4)][rank]
            out[name] = shards(np.zeros_like(whole), wanted)
        out = dict(reversed(out.items()))  # They are matched by name.
        got = plan.move(held if rank < 3 else None, out=out if rank else None, timeout=30)
        assert got is (out if rank else None)
        for name, value in (got or {}).items():
            for shard in value if isinstance(value, list) else [Shard(value, (), ())]:
                np.testing.assert_array_equal(shard.array, wholes[name][np.ix_(*shard.box)])

    with reshard(veterans[:3], veterans[1:]) as plan:
        calls = [start([a], functools.partial(play, n))[0] for n, a in enumerate(veterans)]
        ray.get(calls, timeout=60)


def test_trees_of_plain_arrays(veterans, move):
    Layer = collections.namedtuple("Layer", "weight bias")
    dtypes = ["bfloat16", "float8_e5m2", "float8_e4m3fn", "float4_e2m1fn", "int4"]

    def tree(rows):
        odd = [rows[:, 0].astype(getattr(ml_dtypes, name)) for name in dtypes]
        return {"layer": Layer(rows, None), "odd": odd}

    whole = np.arange(12).reshape(6, 2) % 4
    with reshard(veterans[:2], veterans[2:]) as plan:
        got = move(plan, {"shard": tree(whole[:1])}, {"shard": tree(whole[1:])}, {}, {})
    for found, rows in zip(got[2:], np.split(whole, 2), strict=True):
        assert (type(found["layer"]), found["layer"][1]) == (tuple, None)
        np.testing.assert_array_equal(found["layer"][0], rows, strict=True)
        for array, due in zip(found["odd"], tree(rows)["odd"], strict=True):
            assert (array.dtype, array.tobytes()) == (due.dtype, due.tobytes())


def test_plain_arrays_beside_shards_are_whole(veterans, start):
    whole, bias = np.arange(8.0).reshape(4, 2), np.arange(4.0)

    def play(rank):
        if rank < 2:
            columns = part(whole, slice(None), slice(rank, rank + 1))
            return plan.move({"weight": columns, "bias": bias, "step": np.array(3)})
        out = {"weight": np.zeros((2, 2)), "bias": np.zeros(4), "step": np.array(0)}
        got = plan.move(out=out if rank == 3 else None)
        return {name: array.tolist() for name, array in got.items()}

    with reshard(veterans[:2], veterans[2:]) as plan:
        calls = [start([a], functools.partial(play, n))[0] for n, a in enumerate(veterans)]
        assert ray.get(calls, timeout=60)[2:] == [
            {"weight": [[0, 1], [2, 3]], "bias": [0, 1], "step": 3},
            {"weight": [[4, 5], [6, 7]], "bias": [0, 1, 2, 3], "step": 3},
        ]


def test_layouts_that_do_not_fit(veterans, move):
    whole = np.ones((4, 3))
    top, bottom = part(whole, np.s_[:2], np.s_[:]), part(whole, np.s_[2:], np.s_[:])
    with reshard(veterans[:2], veterans[2:3]) as plan:
        for words, second, target in [
            ("for ['w'], target 0 needs the part [2:4, 0:3], but no source", {"w": top}, {}),
            ("only source 0 has shard['w'], and only source 1 has shard['v']", {"v": bottom}, {}),
            ("a plain array is a whole tensor", {"w": bottom.array}, {}),
            ("shard['w']: a list of Shards stands for one tensor", {"w": [bottom, bottom]}, {}),
            ("shard['w'] is 'text', but must be an array", {"w": "text"}, {}),
            ("key that is not a string", {1.5: bottom}, {}),
            ("only source 0 has shard['w']", {"w": bottom}, {"out": {}}),
            ("timeout is -1", {"w": bottom}, {"timeout": -1}),
        ]:
            errors = move(plan, {"shard": {"w": top}}, {"shard": second}, target)
            assert [words in str(error) for error in errors] == [True] * 3, errors
        assert move(plan, {"shard": top}, {"shard": bottom}, {})[2].sum() == 12


def test_a_result_that_cannot_be_made_spoils_nothing(veterans, start):
    def give():
        with pytest.raises(troupe.MismatchError, match="move: in target 0, Unable to allocate"):
            plan.move(np.broadcast_to(np.int8(0), (1 << 60,)))
        plan.move(np.ones(2))

    def take():
        with pytest.raises(MemoryError):
            plan.move()
        return plan.move().tolist()

    with reshard(veterans[:1], veterans[1:2]) as plan:
        calls = start(veterans[:1], give) + start(veterans[1:2], take)
        assert ray.get(calls, timeout=60) == [None, [1, 1]]


def assert_says(error, kind, pattern):
    assert isinstance(error, kind)
    assert re.match(pattern, str(error))
    assert not re.search("rank|world|collective|communicator|allgather", str(error))


def test_a_member_that_is_absent_or_dead(veterans, hire, move):
    with reshard(veterans[:1], veterans[1:2]) as plan:
        (early,) = move(plan, {"shard": WHOLE, "timeout": 0.1})
        for error in early, *move(plan, {"shard": WHOLE}, {}):
            assert_says(
                error, troupe.TimeoutError, r"move: source 0 timed out after .* call reshard"
            )
    (victim,) = hire(1)
    with reshard([victim], veterans[:1]) as plan:
        ray.kill(victim)
        assert_says(move(plan, {})[0], troupe.PeerLostError, r"move: .*source 0")
    with pytest.raises(troupe.Error) as caught:
        reshard(veterans[:2], [veterans[0], victim])
    assert_says(caught.value, troupe.PeerLostError, r"reshard: target 1 \(.*\) has died")


def test_a_method_that_raises_before_its_move(veterans, start):
    def step(is_source, fails):
        if fails:
            raise KeyError("rank 5 of the world")
        try:
            return plan.move(np.ones(2) if is_source else None, timeout=20)
        except troupe.Error as error:
            return error

    with reshard(veterans[:1], veterans[1:2]) as plan:
        for fails in False, True:
            start(veterans[:1], functools.partial(step, True, fails))
            (got,) = ray.get(
                start(veterans[1:2], functools.partial(step, False, False)), timeout=60
            )
    assert re.match(
        "move: source 0 has skipped a call that target 0 made on the resharding, because its "
        "method .* raised KeyError: 'rank 5 of the world'",
        str(got),
    )


def test_bad_arguments(veterans):
    with pytest.raises(ValueError, match=r"sizes is \[1\], .* 2 targets"):
        reshard(veterans[:2], veterans[2:], sizes=[1])
    with pytest.raises(TypeError, match="target_axis is 'rows'"):
        reshard(veterans[:2], veterans[2:], target_axis="rows")
