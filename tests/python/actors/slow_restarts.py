"""Actors that Ray restarts, behind its own APIs. Each restart imports PyTorch anew."""

import os
import time

import numpy as np
import pytest
import ray
from ray.util import collective

import troupe
import troupe.ray


@pytest.fixture
def worker_class(tmp_path):
    troupe.ray.register()

    class Worker:
        def __init__(self):
            while (tmp_path / "hold").exists():
                time.sleep(0.05)

        def call(self, function, *arguments):
            return function(*arguments)

        @ray.method(tensor_transport="troupe")
        def ones(self, size):
            return np.ones(size)

    return Worker


def on(actor, function, *arguments):
    return ray.get(actor.call.remote(function, *arguments), timeout=50)


def kill(actor):
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(actor.call.options(max_task_retries=0).remote(os._exit, 1))


def test_transfers_from_and_to_a_restarted_actor(hire, worker_class, tmp_path):
    source, phoenix, healthy = hire(3, worker_class, max_restarts=1, max_task_retries=1)
    ones = source.ones.remote(1000)
    assert (on(phoenix, np.sum, ones), on(healthy, np.sum, ones)) == (1000, 1000)
    (tmp_path / "hold").touch()
    kill(phoenix)
    queued = [phoenix.call.remote(np.sum, each) for each in (ones, source.ones.remote(5))]
    assert on(healthy, np.sum, ones) == 1000
    (tmp_path / "hold").unlink()
    assert ray.get(queued, timeout=50) == [1000, 5]
    assert on(healthy, np.sum, phoenix.ones.remote(7)) == 7


def test_a_group_with_a_restarted_actor(hire, worker_class):
    def add():
        collective.allreduce(x := np.ones(1), "declared")
        return x.item()

    def rejoin(rank):
        collective.destroy_collective_group("declared")
        collective.init_collective_group(2, rank, "troupe", "declared")

    actors = hire(2, worker_class, max_restarts=1, max_task_retries=1)
    troupe.ray.register(actors, timeout=50)
    for actor in actors:
        on(actor, lambda: troupe.ray.register(timeout=2))
    collective.create_collective_group(actors, 2, [0, 1], "troupe", "declared")
    assert ray.get([actor.call.remote(add) for actor in actors]) == [2, 2]
    kill(actors[1])
    for actor in actors:
        with pytest.raises(troupe.PeerLostError, match="rank 1"):
            on(actor, add)
    for rank, actor in enumerate(actors):
        on(actor, rejoin, rank)
    assert ray.get([actor.call.remote(add) for actor in actors]) == [2, 2]

    # The new process, too, says when a method has skipped a collective.
    def step(value):
        collective.allreduce(np.array([1 / value]), "other")

    for rank, actor in enumerate(actors):
        on(actor, collective.init_collective_group, 2, rank, "troupe", "other")
    calls = [actors[0].call.remote(step, 1), actors[1].call.remote(step, 0)]
    with pytest.raises(troupe.MismatchError, match="rank 1 has skipped"):
        ray.get(calls[0], timeout=60)
    assert ray.get([actor.call.remote(add) for actor in actors]) == [2, 2]

    # Its broadcast has returned, so it is free to go.
    on(actors[0], collective.broadcast, np.full(3, 7), 0, "declared")
    ray.kill(actors[0])
    time.sleep(1)
    assert (
        on(actors[1], lambda: collective.broadcast(x := np.arange(3), 0, "declared") or x[0]) == 7
    )
