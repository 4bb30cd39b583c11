"""Reforms that need new actors, each of which takes a second to start."""

import os
import random
import signal
import threading
import time

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import form_world


def test_kills_during_reforms(hire, ask):
    def identify():
        return troupe.world().allgather(os.getpid(), timeout=20).tolist()

    chance = random.Random(1)
    actors = hire(2, max_restarts=-1) + hire(2)
    with form_world(actors) as world:
        for victim in 0, 3, 1, 2:
            (process,) = ask([actors[victim]], os.getpid)
            killer = threading.Timer(0.015 * chance.random(), os.kill, [process, signal.SIGKILL])
            killer.start()
            try:
                world.reform(chance.sample(actors, len(actors)))
            except troupe.PeerLostError:
                assert victim >= 2  # The others restart, which a reform waits for.
            killer.join()
            if victim >= 2:
                actors[victim] = hire(1)[0]
            world.reform(actors)
            assert ask(actors, identify) == [ask(actors, os.getpid)] * 4


def test_mpi_code_in_a_newcomer_works_or_fails(hire, ask):
    def count(get_communicator):
        def run():
            from mpi4py import MPI

            return get_communicator(MPI).allreduce(1)

        return run

    on_comm_world = count(lambda mpi: mpi.COMM_WORLD)
    actors = hire(4)
    with form_world(actors[:2]) as world:
        world.reform(actors[:3])
        assert ask(actors[:3], on_comm_world) == [3] * 3
        world.reform(actors)
        for actor in actors:
            with pytest.raises(ray.exceptions.RayTaskError, match=r"troupe.world\(\).mpi4py\(\)"):
                ask([actor], on_comm_world)
        assert ask(actors, count(lambda _: troupe.world().mpi4py())) == [4] * 4


def test_running_methods_move_to_the_new_world(veterans, hire, start, tmp_path):
    def count_until_three():
        (tmp_path / str(os.getpid())).touch()
        while True:
            try:
                if troupe.world().allreduce(1, timeout=20) == 3:
                    return 3
            except troupe.Error as error:
                if "has been reformed" not in str(error):
                    raise
            time.sleep(0.001)

    threaded = hire(2, max_concurrency=2)
    with form_world(threaded) as world:
        calls = start(threaded, count_until_three)
        while len(os.listdir(tmp_path)) < 2:
            time.sleep(0.01)
        world.reform([*threaded, veterans[0]])
        assert ray.get(calls + start(veterans[:1], count_until_three), timeout=60) == [3] * 3


def test_a_pipe_and_another_world_go_on(veterans, ask):
    producer, consumer, other = veterans[:3]
    with (
        form_world([producer, consumer]) as world,
        form_world([producer, consumer], "second"),
        troupe.ray.pipe([producer], [consumer]) as pipe,
    ):
        ask([producer], lambda: pipe.put(np.arange(3)))
        world.reform([other, consumer])
        ask([producer], lambda: pipe.put(np.arange(2)))
        taken = ask([consumer], lambda: [pipe.get(timeout=20).tolist() for _ in range(2)])
        assert taken == [[[0, 1, 2], [0, 1]]]
        assert ask(veterans[:2], lambda: int(troupe.world("second").allreduce(1))) == [2, 2]
