"""Worlds of the workers of a real Dask cluster. The last test kills one."""

import os
import signal
import time

import pytest
from distributed import Client, LocalCluster

import troupe
from troupe.dask import form_world

# With no host, or with in-process connections, Dask finds its address by aiming at a public one.
ON_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
ON_LOOPBACK["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    # Ranks 0 and 1 are as on one node, and rank 2 as on another.
    options = {"n_workers": 3, "threads_per_worker": 1, "env": {"TROUPE_NODE_SIZE": "2"}}
    with LocalCluster(**options, **ON_LOOPBACK) as cluster, Client(cluster) as made:
        yield made


def start(client, workers, function):
    return [client.submit(function, workers=[worker], pure=False) for worker in workers]


def ask(client, workers, function):
    return [future.result(60) for future in start(client, workers, function)]


def test_a_worker_is_no_world_of_one(client):
    with pytest.raises(troupe.Error, match=r"worker of Dask .* troupe\.dask\.form_world"):
        client.submit(troupe.world).result(60)
    with pytest.raises(troupe.Error, match="worker of Dask"):
        client.run(troupe.world)


def test_tasks_communicate(client):
    def use_both():
        from mpi4py import MPI

        return troupe.world().allgather(troupe.world().rank).tolist(), MPI.COMM_WORLD.allreduce(1)

    with form_world(client) as world:
        assert world.workers == sorted(client.nthreads())
        assert ask(client, world.workers, use_both) == [([0, 1, 2], 3)] * 3
        assert client.run(lambda: int(troupe.world().allreduce(1))) == dict.fromkeys(
            world.workers, 3
        )
        with form_world(client, "pair", workers=world.workers[1::-1]):
            assert ask(client, world.workers[:2], lambda: troupe.world("pair").rank) == [1, 0]
        with pytest.raises(ValueError, match=r"in rank 0 \(tcp.* named 'default' already"):
            form_world(client)
        assert ask(client, world.workers, lambda: int(troupe.world().allreduce(1))) == [3] * 3
    with pytest.raises(troupe.Error, match="in no world named 'default'"):
        ask(client, world.workers[:1], troupe.world)


def test_a_blocked_task_is_reported_and_ended_by_closing(client):
    with form_world(client) as world:
        (blocked,) = start(client, world.workers[:1], lambda: troupe.world().recv(1, tag=5))
        deadline = time.monotonic() + 30
        while "from rank 1, tag 5" not in world.status():
            assert time.monotonic() < deadline
    with pytest.raises(troupe.Error, match="closed the world"):
        blocked.result(60)


def test_bad_arguments(client):
    first = min(client.nthreads())
    for workers, text in [([], "no workers"), (["x"], "is 'x'"), ([first] * 2, "are the same")]:
        with pytest.raises(ValueError, match=text):
            form_world(client, workers=workers)
    with pytest.raises(TypeError, match="must be a list of addresses"):
        form_world(client, workers=first)
    with pytest.raises(TypeError, match="client is None"):
        form_world(None)


def test_workers_that_are_threads_are_refused():
    assert troupe.world().size == 1
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **ON_LOOPBACK)
    with cluster, Client(cluster, set_as_default=False) as client:
        with pytest.raises(ValueError, match="processes=True"):
            form_world(client)
        with pytest.raises(troupe.Error, match="worker of Dask"):
            client.submit(troupe.world).result(60)
        assert troupe.world().size == 1


@pytest.mark.slow
def test_a_worker_that_does_not_answer_is_named(client):
    last, process = max(client.run(os.getpid).items())
    os.kill(process, signal.SIGSTOP)
    try:
        with pytest.raises(troupe.TimeoutError, match=rf"rank 2 \({last}\) did not join"):
            form_world(client, timeout=1)
    finally:
        os.kill(process, signal.SIGCONT)
    with form_world(client) as world:
        assert ask(client, world.workers, lambda: int(troupe.world().allreduce(1))) == [3] * 3


@pytest.mark.slow
def test_a_worker_that_dies_is_replaced(client):
    with form_world(client) as world:
        waiting = start(client, world.workers[:2], lambda: troupe.world().barrier())
        os.kill(client.run(os.getpid)[world.workers[2]], signal.SIGKILL)
        errors = [future.exception(60) for future in waiting]
        assert [(type(error), error.rank) for error in errors] == [(troupe.PeerLostError, 2)] * 2
    deadline = time.monotonic() + 60
    while len(set(client.nthreads()) - {world.workers[2]}) < 3:  # Its nanny starts another.
        assert time.monotonic() < deadline
        time.sleep(0.05)
    with form_world(client) as world:
        assert ask(client, world.workers, lambda: int(troupe.world().allreduce(1))) == [3] * 3
