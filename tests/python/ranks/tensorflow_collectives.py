"""The communicator's calls inside tf.function."""

import time

import numpy as np
import pytest
import tensorflow as tf

import troupe


def values_of(tree):
    return tf.nest.map_structure(lambda x: None if x is None else x.numpy().tolist(), tree)


def test_every_call_gives_its_eager_result_with_a_static_shape(comm):
    def calls(x):
        tree = {"b": [x, None], "a": tf.cast(x[: comm.size], tf.bfloat16)}
        ring = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
        results = [comm.allreduce(tree, "mean"), comm.reduce(tree, "max", 1), comm.bcast(tree, 1)]
        results += [comm.allgather(tree), comm.gather(tree), comm.scatter(tree), comm.barrier()]
        results += [comm.reduce_scatter(tree), comm.alltoall(tree), comm.sendrecv(tree, *ring)]
        parts = [x[: rank + 1] for rank in range(comm.size)]
        results += [comm.scatter(parts), comm.reduce_scatter(parts)]
        assert all(y is None or y.shape.is_fully_defined() for y in tf.nest.flatten(results))
        ragged = [comm.allgather(parts[comm.rank], concat=True), comm.alltoall(parts)]
        assert all(y.shape[1:] == [3] for y in tf.nest.flatten(ragged))
        return results, ragged

    compiled = tf.function(calls)
    for step in range(2):
        x = tf.reshape(tf.range(6.0 * comm.size), (-1, 3)) + comm.rank + step
        assert values_of(compiled(x)) == values_of(calls(x))


def test_calls_keep_their_order_and_none_is_pruned(comm):
    def late(x):
        time.sleep(0.01)
        return x

    @tf.function
    def run(x):
        total = 0
        for step in tf.range(3):
            for i in range(4):
                y = x + 10 * step + i
                if i % comm.size == comm.rank:
                    y = tf.ensure_shape(tf.numpy_function(late, [y], y.dtype, stateful=False), [])
                low, high = comm.allreduce(y, "min"), comm.allreduce(y, "max")
                if comm.rank == 0:
                    total += high - low
            comm.barrier()
        return total

    before = comm._collective_count
    assert int(run(tf.constant(1))) == 0
    assert comm._collective_count == before + 27


def test_messages_and_unknown_shapes(comm):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)])
    def run(x, tag):
        comm.send(x, (comm.rank + 1) % comm.size, tag)
        got = comm.recv(None, tag, out=tf.TensorSpec([None], tf.int32))
        whole = comm.bcast(got if comm.rank == 1 else None, 1, out=tf.TensorSpec([None], tf.int32))
        assert comm.allgather(whole).shape.as_list() == [comm.size, None]
        return whole

    assert values_of(run(tf.range(comm.rank + 2), 7)) == [0, 1]


def test_a_training_step(comm):
    weights = tf.Variable([1.0, 2.0])

    @tf.function
    def step():
        with tf.GradientTape(persistent=True) as tape:
            loss = tf.reduce_sum(tf.gather(weights, [1])) * (comm.rank + 1)
            total = comm.allreduce(loss)
        assert tape.gradient(total, weights) is None
        weights.assign_sub(comm.allreduce(tape.gradient(loss, weights)))
        return comm.allreduce(weights, "max")

    assert values_of(step()) == [1, 2 - sum(range(comm.size + 1))]


def test_what_is_made_as_the_function_is_traced(comm):
    @tf.function
    def run():
        with tf.init_scope():
            count = int(comm.allreduce(np.ones(1))[0])
        return comm.split(0).allreduce(count * comm.bcast_object(2))

    assert int(run()) == int(run()) == 2 * comm.size**2


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda comm, x: comm.iallreduce(x), "in tf.function use allreduce"),
        (lambda comm, x: comm.recv(0), "must know the dtype"),
        (lambda comm, x: comm.allreduce(x, out=x), "only describe the result"),
        (lambda comm, x: comm.bcast(x, root=x), "root is a tensor"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(comm, call, text):
    with pytest.raises(TypeError, match=text):
        tf.function(lambda x: call(comm, x), autograph=False)(tf.constant(0))
    assert comm.allreduce(1) == comm.size


def test_errors_reach_the_caller(comm):
    @tf.function
    def run(call, x):
        getattr(comm, call)(x)

    x = tf.ones(comm.rank + 1)
    if comm.rank == 0:
        run("bcast", x)
    else:
        with pytest.raises(tf.errors.OpError, match="the graph was traced for"):
            run("bcast", x)
    with pytest.raises(tf.errors.OpError, match=r"MismatchError: allreduce .* shape \(2,\)"):
        run("allreduce", x)
    with pytest.raises(troupe.MismatchError):
        comm.barrier()


def test_parts_with_no_axes(comm):
    parts = tf.function(lambda x: comm.alltoall([x] * comm.size))(tf.constant(comm.rank))
    assert values_of(parts) == list(range(comm.size))


def test_keras_variables_and_slices_are_taken_eagerly_too(comm):
    weights = tf.keras.Variable([float(comm.rank)])
    slices = tf.IndexedSlices(tf.ones(1), tf.constant([1]), tf.constant([2]))

    def run():
        return [comm.bcast([weights], 1), comm.allreduce(slices)]

    assert values_of(run()) == values_of(tf.function(run)()) == [[[1]], [0, comm.size]]
