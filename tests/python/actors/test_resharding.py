import asyncio
import functools

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import reshard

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


def test_a_member_that_is_absent_or_dead(veterans, hire, move):
    with reshard(veterans[:1], veterans[1:2]) as plan:
        assert isinstance(move(plan, {"shard": WHOLE, "timeout": 0.1})[0], troupe.TimeoutError)
    (victim,) = hire(1)
    with reshard([victim], veterans[:1]) as plan:
        ray.kill(victim)
        assert isinstance(move(plan, {})[0], troupe.PeerLostError)


def test_bad_arguments(veterans):
    with pytest.raises(ValueError, match=r"sizes is \[1\], .* 2 targets"):
        reshard(veterans[:2], veterans[2:], sizes=[1])
    with pytest.raises(TypeError, match="target_axis is 'rows'"):
        reshard(veterans[:2], veterans[2:], target_axis="rows")
