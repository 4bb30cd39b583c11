import os
import time

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import form_world


def test_an_actor_is_in_several_worlds_at_once(veterans, ask):
    def ranks_in(name):
        return lambda: troupe.world(name).allgather(os.getpid()).tolist()

    ids = ask(veterans, os.getpid)
    with form_world(veterans), form_world(veterans[:0:-1], "some"), form_world(veterans[:1], "one"):
        assert ask(veterans, ranks_in("default")) == [ids] * 4
        assert ask(veterans[1:], ranks_in("some")) == [ids[:0:-1]] * 3
        assert ask(veterans[:1], ranks_in("one")) == [ids[:1]]
        with pytest.raises(ValueError, match=r"rank \d .* named 'some' already"):
            form_world(veterans, "some")
        assert ask(veterans[1:], ranks_in("some")) == [ids[:0:-1]] * 3
    with pytest.raises(troupe.Error, match="no world named 'default'"):
        ask(veterans[:1], troupe.world)


def test_worlds_come_and_go_and_leave_nothing(veterans, ask):
    def holdings():
        with open("/proc/self/maps") as maps:
            return len(os.listdir("/proc/self/fd")), maps.read().count("troupe-ring")

    counts = []
    for turn in range(12):
        with form_world(veterans):
            if turn % 3:
                found = ask(veterans, lambda: troupe.world().alltoall(np.ones((4, 20_000))).sum())
                assert found == [80_000] * 4
        counts.append(ask(veterans, holdings))
    for (early, _), (late, rings) in zip(counts[2], counts[-1], strict=True):
        assert (late <= early + 2, rings) == (True, 0)  # Ray has connections of its own.


def test_closing_waits_for_busy_members_and_then_frees_blocked_ones(veterans, start):
    def converse():
        comm = troupe.world()
        if comm.rank == 0:
            return comm.send(5, 1)
        time.sleep(0.3)
        return int(comm.recv(0))

    with form_world(veterans[:2]):
        calls = start(veterans[:2], converse)
    assert ray.get(calls) == [None, 5]
    world = form_world(veterans[:2])
    (blocked,) = start(veterans[:1], lambda: troupe.world().recv(1))
    world.close(timeout=0.2)
    with pytest.raises(troupe.Error, match="rank 1 has closed the world"):
        ray.get(blocked, timeout=20)


def test_a_member_that_never_joins_is_named(veterans, start, ask):
    busy = start(veterans[2:3], lambda: time.sleep(1.5))
    with pytest.raises(
        TimeoutError, match=r"rank 2 \(Actor\(.*did not join 'default' within 0.5 s"
    ):
        form_world(veterans, timeout=0.5)
    with form_world(veterans):
        assert ask(veterans, lambda: int(troupe.world().allreduce(1))) == [4] * 4
    ray.get(busy)


def test_an_idle_world_does_not_wake(veterans, ask):
    def count_wakings():
        for task in os.listdir("/proc/self/task"):
            with open(f"/proc/self/task/{task}/status") as status:
                lines = status.read().splitlines()
            if lines[0].endswith("troupe-progress"):
                return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)
        raise AssertionError

    def count_wakings_when_idle():
        troupe.world().allreduce(np.ones(100_000))
        time.sleep(1)
        before = count_wakings()
        time.sleep(1)
        return count_wakings() - before

    with form_world(veterans):
        assert max(ask(veterans, count_wakings_when_idle)) <= 2


def test_bad_arguments(veterans):
    with pytest.raises(ValueError, match=r"actors\[0\] and actors\[2\] are the same"):
        form_world([*veterans[:2], veterans[0]])
    with pytest.raises(TypeError, match=r"actors\[0\] is 3"):
        form_world([3])
    with pytest.raises(ValueError, match="no actors"):
        form_world([])


def test_async_and_threaded_actors_under_a_launchers_variables(hire):
    class Async:
        async def total(self, name):
            return int(await troupe.world(name).iallreduce(1))

    class Threaded:
        def total(self, name):
            return int(troupe.world(name).allreduce(1))

    variables = {
        "PMI_SIZE": "9",
        "PMIX_RANK": "3",
        "PMIX_NAMESPACE": "a",
        "SLURM_STEP_NUM_TASKS": "9",
    }
    options = {"runtime_env": {"env_vars": variables}}
    actors = hire(1, Async, **options) + hire(1, Threaded, max_concurrency=2, **options)
    with form_world(actors, "a"), form_world(actors, "b"):
        calls = [actors[0].total.remote(name) for name in "ab"]
        calls += [actors[1].total.remote(name) for name in "ba"]
        assert ray.get(calls, timeout=60) == [2] * 4


def test_the_routes_are_explained(hire, ask, tmp_path):
    def talk():
        troupe.world().allreduce(np.ones(3))
        return (tmp_path / str(os.getpid())).read_text()

    actors = hire(3, runtime_env={"env_vars": {"TROUPE_EXPLAIN": "1"}})
    ask(actors, lambda: os.dup2(os.open(tmp_path / str(os.getpid()), os.O_CREAT | os.O_WRONLY), 2))
    form_world(actors)
    said = ask(actors, talk)[0]
    assert "route: shared memory, because the peer is on this node" in said
    assert ("TCP over eth0, because the peer is on another node" in said) == (len(ray.nodes()) == 2)


def test_actors_join_through_rays_store(veterans):
    def take_part(_self, rank):
        from ray.experimental import internal_kv

        total = int(troupe.join("stored", rank, 4, internal_kv).allreduce(rank))
        troupe.leave("stored")
        return total, internal_kv._internal_kv_list("namespace/", namespace=b"troupe")

    calls = [actor.__ray_call__.remote(take_part, rank) for rank, actor in enumerate(veterans)]
    assert ray.get(calls, timeout=60) == [(6, [])] * 4
