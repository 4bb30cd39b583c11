"""troupe.jax, held to jax.lax's collectives over a mapped axis that stands for the ranks."""

import gc
import os
import signal
import threading
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import serialize_executable

import troupe
import troupe.jax as tj

SIZE = troupe.world().size
RING = [(rank, (rank + 1) % SIZE) for rank in range(SIZE)]
CALLS = [
    ("psum", {}),
    ("pmean", {}),
    ("all_gather", {"axis": 1}),
    ("all_gather", {"axis": 1, "tiled": True}),
    ("psum_scatter", {}),
    ("psum_scatter", {"scatter_dimension": 1, "tiled": True}),
    ("all_to_all", {"split_axis": 0, "concat_axis": 1}),
    ("all_to_all", {"split_axis": 1, "concat_axis": 0, "tiled": True}),
    ("ppermute", {"perm": RING}),
]


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        np.testing.assert_allclose(np.complex128(one), np.complex128(other), rtol=1e-4, atol=1e-4)


def random(*shape, dtype="float32", seed=0):
    """For all ranks."""
    return np.random.default_rng(seed).uniform(-3, 3, (SIZE, *shape)).astype(dtype)


def own(tree):
    return jax.tree.map(lambda x: np.asarray(x)[troupe.world().rank], tree)


def on_all_ranks(program):
    """`program(library, group, x)` as one function of all ranks' inputs."""
    return jax.vmap(partial(program, lax, "ranks"), axis_name="ranks")


def every_call(library, group, x):
    return [getattr(library, name)(x, group, **options) for name, options in CALLS]


def test_trees_of_mixed_dtypes(comm):
    tree = {
        "a": random(SIZE, 2 * SIZE, 3),
        "b": [random(SIZE, SIZE, dtype="int32"), random(SIZE, 3 * SIZE, seed=1), None],
    }
    expected = jax.jit(on_all_ranks(every_call))(tree)
    assert_same(jax.jit(partial(every_call, tj, comm))(own(tree)), own(expected))


def forward(function, x):
    return jax.jvp(function, [x], [x * x])


def reverse(function, x):
    results, pull_back = jax.vjp(function, x)
    return pull_back([y * y for y in results])


def batched(function, x):
    return jax.vmap(function, in_axes=-1, out_axes=-1)(jnp.stack([x, x + 1, x + 2], axis=-1))


@pytest.mark.parametrize(
    "transform", [pytest.param(forward, marks=pytest.mark.slow), reverse, batched]
)
def test_transformations(comm, transform):
    x = random(SIZE, 2 * SIZE)
    expected = jax.jit(partial(transform, on_all_ranks(every_call)))(x)
    assert_same(jax.jit(partial(transform, partial(every_call, tj, comm)))(own(x)), own(expected))


@pytest.mark.slow
def test_second_derivatives_through_loops_and_checkpoints(comm):
    def program(library, group, x):
        @jax.checkpoint
        def step(x, _):
            pair = jnp.sin(x), jnp.int32(x[0] > 0)
            # JAX 0.6 cannot differentiate its own sum of such a pair.
            sums = tj.psum(pair, group) if library is tj else [lax.psum(y, group) for y in pair]
            total, count = sums
            return total * x / (count + SIZE), None

        return lax.scan(step, x, length=2)[0]

    def derivatives(function, x):
        slope = jax.grad(lambda x: function(x).sum())
        return forward(slope, x), jax.grad(lambda x: (slope(x) ** 2).sum())(x)

    x = random(2)
    expected = jax.jit(partial(derivatives, on_all_ranks(program)))(x)
    assert_same(jax.jit(partial(derivatives, partial(program, tj, comm)))(own(x)), own(expected))


def test_conditions_and_while_loops(comm):
    @jax.jit
    def run(x):
        x = lax.while_loop(
            lambda x: tj.psum(x, comm) < 5 * SIZE, lambda x: tj.pmean(x, comm) + 1, x
        )
        return lax.cond(x > 0, lambda: tj.psum(x, comm), lambda: x)

    assert run(0.0) == 5 * SIZE


@pytest.mark.slow
def test_data_parallel_gradients_are_those_of_the_whole_batch(comm):
    def loss(weights, batch, mean):
        hidden = batch @ weights
        return mean(jnp.tanh(hidden - mean(hidden.mean(0))).mean())

    weights, batches = random(3, 2)[0], random(4, 3, seed=1)
    expected = jax.jit(jax.grad(partial(loss, mean=lambda x: x)))(weights, batches.reshape(-1, 3))
    own = jax.jit(jax.grad(partial(loss, mean=partial(tj.pmean, comm=comm))))
    assert_same(tj.pmean(own(weights, batches[comm.rank]), comm), expected)


def test_a_result_that_one_rank_ignores_is_still_differentiated(comm):
    def loss(x):
        total = tj.psum(x, comm)
        return total if comm.rank == 0 else x * 0

    assert jax.grad(loss)(1.0) == jax.jit(jax.grad(loss))(1.0) == 1


@pytest.mark.slow
def test_eager_calls_on_odd_arrays(comm):
    names = ["bool", "int4", "float4_e2m1fn", "float8_e4m3fn", "bfloat16", "complex64", "uint8"]
    tree = [np.ones(3, getattr(jnp, name)) for name in names] + [np.ones((0, 2), "float32")]
    sums = [np.full(x.shape, SIZE, "int32" if x.dtype == bool else x.dtype) for x in tree]
    assert_same(tj.psum(tree, comm), sums)
    assert_same(tj.all_gather(tree, comm, axis=-1), [np.stack([x] * SIZE, -1) for x in tree])
    small = (np.arange(SIZE * 3 * SIZE).reshape(SIZE, 3, SIZE) % 7).astype(jnp.int4)
    assert_same(tj.all_to_all(small[comm.rank], comm, 1, 1), small[:, :, comm.rank].T)
    assert_same(tj.all_to_all(small[comm.rank], comm, 1, 0), small[:, :, comm.rank])
    assert [x.dtype for x in tj.pmean(tree[:3], comm)] == ["float32", "float32", tree[2].dtype]
    assert (tj.psum(1, comm), tj.psum({}, comm)) == (SIZE, {})
    keys = tj.all_gather(jax.random.key(comm.rank), comm)
    assert jax.random.key_data(keys)[:, 1].tolist() == list(range(SIZE))


def test_partial_permutations(comm):
    x = np.full(100_000, comm.rank + 1, "int32")
    assert set(tj.ppermute(x, comm, [(0, SIZE - 1)]).tolist()) == {int(comm.rank == SIZE - 1)}
    assert set(tj.ppermute(x, comm, [(0, 0)]).tolist()) == {int(comm.rank == 0)}


def slowly(x):
    """Gives x, late enough that JAX runs the function in the background."""
    square = jnp.full((300, 300), x)
    return x + jnp.minimum((square @ square @ square).min() ** 2, 0)


def test_calls_keep_their_order_and_none_is_dropped(comm):
    other = comm.split(0)

    @jax.jit
    def run(x):
        inputs = [slowly(x + i) if i % SIZE == comm.rank else x + i for i in range(4)]
        results = [tj.psum(y, other if i == 1 else comm) for i, y in enumerate(inputs)]
        return results[:2] if comm.rank else results

    for step in range(20):
        results = run(float(step))
        assert comm.allreduce(1) == SIZE  # It comes after them, though nothing has waited.
        assert results == [SIZE * (step + i) for i in range(len(results))]


def test_a_tree_is_one_call(comm):
    before = comm._collective_count
    assert tj.psum([np.ones(3, "float32"), np.ones(2, "int32")] * 10, comm)[-1][0] == SIZE
    assert comm._collective_count == before + 1


def test_a_mismatch_shows_both_sides(comm):
    with pytest.raises(troupe.MismatchError) as caught:
        tj.psum({"w": np.ones((3, 2) if comm.rank else (2, 3), "float32")}, comm)
    assert "x['w'] (float32[3, 2])" in str(caught.value)
    assert "x['w'] (float32[2, 3])" in str(caught.value)


@pytest.mark.parametrize("delay", [slowly, lambda x: x], ids=["in the background", "inline"])
def test_recovery_from_an_error_under_jit(comm, delay):
    run = jax.jit(lambda x, comm: tj.psum(delay(x), comm))
    assert run(1.0, troupe.world()) == SIZE
    if comm.rank:
        with pytest.raises(jax.errors.JaxRuntimeError, match=r"troupe\.jax\.psum.*barrier"):
            run(1.0, comm).block_until_ready()
    with pytest.raises(troupe.MismatchError):
        comm.barrier()
    assert run(1.0, troupe.world()) == run(1.0, comm.shrink()) == SIZE
    jax.effects_barrier()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x, comm: tj.psum("text", comm), "psum: x holds 'text'"),
        (lambda x, comm: tj.psum(jax.random.key(0), comm), "psum: .* random keys"),
        (lambda x, comm: tj.all_gather(x, comm, axis=2), "all_gather: axis is 2, .* -2 to 1"),
        (lambda x, comm: tj.all_gather(x, comm, axis=None), "all_gather: axis is None"),
        (lambda x, comm: tj.psum_scatter(x, comm, tiled=True), "psum_scatter: .* length 7"),
        (lambda x, comm: tj.all_to_all(x, comm, 0, 0), "all_to_all: .* length 7"),
        (lambda x, comm: tj.ppermute(x, comm, [(0, 0), (1, 0)]), "ppermute: .* repeated"),
        (lambda x, comm: tj.ppermute(x, comm, [(0, SIZE)]), "ppermute: .* from 0 to"),
        (lambda x, comm: tj.ppermute(x, comm, [0, 1]), "ppermute: .* pairs"),
        (lambda x, comm: tj.psum(x, "ranks"), "psum: comm is 'ranks'"),
    ],
)
def test_bad_arguments_on_all_ranks_harm_nothing(comm, call, text):
    for form in (call, jax.jit(call)):
        with pytest.raises((TypeError, ValueError), match=text):
            form(np.ones(7, "float32"), comm)
    assert comm.allreduce(1) == SIZE


def test_a_bad_argument_on_one_rank_reaches_the_others(comm):
    with pytest.raises(troupe.MismatchError if comm.rank else TypeError, match="holds 'text'"):
        tj.psum(1 if comm.rank else "text", comm)


def test_a_function_outlives_its_communicator(comm):
    def compile_for(part):
        return jax.jit(lambda x: tj.psum(x, part)).lower(1.0).compile()

    parts = [comm.split(0)]
    runs = [compile_for(comm.split(0)), jax.jit(lambda x: tj.psum(x, parts[0]))]
    assert runs[0](1.0) == runs[1](1.0) == SIZE
    comm.barrier()
    parts.pop().abort("enough")
    gc.collect()
    tj.psum(1.0, comm)  # A new communicator's first call frees those that have failed.
    with pytest.raises(jax.errors.JaxRuntimeError, match="has since failed"):
        runs[1](1.0).block_until_ready()
    comm.barrier()
    assert runs[0](1.0) == SIZE
    with pytest.raises(TypeError, match="cannot be serialized"):
        serialize_executable.serialize(runs[0])


def test_ctrl_c_ends_an_eager_call(comm):
    tj.psum(1.0, comm)
    troupe.world().barrier()
    if comm.rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            tj.psum(1.0, comm)
            time.sleep(10)
        comm.abort("interrupted")  # If it is running in the background, it is still waiting.
    else:
        with pytest.raises(troupe.Error, match="interrupted"):
            comm.recv(0)


def test_a_gpu_is_refused(comm):
    traced = jax.jit(lambda x: tj.psum(x, comm)).trace(1.0)
    with pytest.raises(NotImplementedError, match=r"psum runs only on the CPU, .* for cuda"):
        traced.lower(lowering_platforms=("cuda",))


def test_a_mean_does_not_overflow(comm):
    tree = [np.float16(60000), np.int8(100), np.uint16(60000)]
    assert_same(tj.pmean(tree, comm), [np.float16(60000), np.float32(100), np.float32(60000)])
