import asyncio
import os
import re
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import form_world


def lost_rank(call):
    """A function for an actor. Time-outs are far past the promise, so load cannot fail them."""

    def attempt():
        with pytest.raises(troupe.PeerLostError, match=r"rank \d") as caught:
            call(troupe.world())
        with pytest.raises(troupe.PeerLostError):
            troupe.world().send(1, 0)
        return caught.value.rank

    return attempt


def test_the_news_reaches_members_that_never_talked_to_the_dead(veterans, hire, start, ask):
    (victim,) = hire(1)
    actors = [*veterans, victim]
    world = form_world(actors)
    calls = start(veterans, lost_rank(lambda comm: comm.recv((comm.rank + 1) % 4, timeout=20)))
    ray.kill(victim)
    assert ray.get(calls) == [4] * 4
    world.close()
    with pytest.raises(troupe.PeerLostError, match=r"rank 4 .* has died"):
        form_world(actors)
    actors[4:] = hire(1)
    with form_world(actors):
        assert ask(actors, lambda: int(troupe.world().allreduce(1))) == [5] * 5


def test_survivors_shrink_twice(veterans, hire, start, ask):
    def outlive():
        comm, sizes = troupe.world(), []
        while comm.size > 2:
            with pytest.raises(troupe.PeerLostError):
                comm.recv(None, timeout=20)
            comm = comm.shrink(timeout=20)
            assert troupe.world() is comm
            sizes.append(int(comm.split(0).allreduce(1)))
            if comm.size == 3 and comm.rank == 1:
                time.sleep(0.5)
                os.kill(os.getpid(), signal.SIGKILL)
        return sizes

    first, second = hire(2)
    with form_world([first, veterans[0], second, veterans[1]]):
        calls = start([*veterans[:2], second], outlive)
        ray.kill(first)
        assert ray.get(calls[:2], timeout=60) == [[3, 2]] * 2
    with pytest.raises(troupe.Error, match="no world named 'default'"):
        ask(veterans[:1], troupe.world)


def test_status_and_a_deadlock(veterans, start, ask):
    def receive():
        with pytest.raises(troupe.DeadlockError) as caught:
            troupe.world().recv((troupe.world().rank + 1) % 3, tag=4)
        return str(caught.value)

    with form_world(veterans[:3]) as world:
        calls = start(veterans[:2], receive)
        while "rank 1: in recv" not in (status := world.status()):
            time.sleep(0.1)
        assert "rank 2: outside MPI" in status
        for report in ray.get(calls + start(veterans[2:3], receive), timeout=60):
            assert re.search(r"rank 2: in recv at test_faults.py:\d+, .* rank 0, tag 4", report)


def test_a_new_call_may_release_threaded_actors(hire, start, ask):
    actors = hire(2, max_concurrency=2)
    with form_world(actors):
        calls = start(actors, lambda: int(troupe.world().recv(1 - troupe.world().rank)))
        assert ray.wait(calls, timeout=4)[0] == []
        ask(actors, lambda: troupe.world().send(7, 1 - troupe.world().rank))
        assert ray.get(calls, timeout=60) == [7, 7]


def test_a_death_amid_transfers_is_seen_past_a_forked_child(veterans, hire, start, ask):
    def churn(comm):
        x = np.ones((4, 300_000))
        while True:
            assert comm.allreduce(x, timeout=20)[-1, -1] == 4
            comm.alltoall(x, timeout=20)

    def fork():
        if (child := os.fork()) == 0:
            os.setsid()
            time.sleep(60)
            os._exit(0)
        return os.getpid(), child

    victim = hire(2)[1]
    with form_world([victim, *veterans[:3]]):
        ask([victim, *veterans[:3]], lambda: troupe.world().alltoall(np.ones(4)))
        [(parent, child)] = ask([victim], fork)
        calls = start(veterans[:3], lost_rank(churn))
        start([victim], lambda: churn(troupe.world()))
        time.sleep(0.5)
        os.kill(parent, signal.SIGKILL)
        try:
            assert ray.get(calls) == [0] * 3
        finally:
            os.kill(child, signal.SIGKILL)


def test_an_awaited_request_hears_of_a_death(veterans, hire, start):
    def await_stalled_send(comm):
        async def main():
            await asyncio.wait_for(comm.isend(np.ones(1 << 20), 2), 20)

        asyncio.run(main())

    actors = [veterans[0], *hire(1), veterans[2]]
    stalled = ray.get(start(actors[2:], os.getpid))[0]
    with form_world(actors):
        os.kill(stalled, signal.SIGSTOP)
        calls = start(actors[:1], lost_rank(await_stalled_send))
        time.sleep(0.2)
        ray.kill(actors[1])
        try:
            assert ray.get(calls) == [1]
        finally:
            os.kill(stalled, signal.SIGCONT)


def test_running_out_of_descriptors_fails_only_that_world(veterans, start, ask):
    def starve(comm):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
        try:
            comm.send(x, 1)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    actors, x = veterans[::2], np.ones(1)
    with form_world(actors):
        calls = start(actors[:1], lost_rank(starve))
        assert ask(actors[1:], lost_rank(lambda comm: comm.recv(0))) == ray.get(calls) == [0]
    with form_world(actors):
        assert ask(actors, lambda: int(troupe.world().allreduce(1))) == [2, 2]


def test_a_silent_host_is_lost_and_a_stopped_member_is_not(hire, start, ask):
    if len(ray.nodes()) < 2:
        pytest.skip("needs two hosts")

    def filter_troupe(action):
        # Ray's own connections stay up, or the cluster would not outlive this test.
        for rule in rules:
            subprocess.run(["ip", "rule", action, "blackhole", "ipproto", "tcp", *rule], check=True)

    def listening_ports():
        lines = subprocess.run(["ss", "-Hltnp"], capture_output=True, text=True).stdout.splitlines()
        return {line.split()[3].rsplit(":")[-1] for line in lines if f"pid={os.getpid()}," in line}

    actors = hire(2, runtime_env={"env_vars": {"TROUPE_SILENCE_LIMIT": "3"}})
    before = ask(actors, listening_ports)
    world = form_world(actors)
    after = ask(actors, listening_ports)
    rules = [["sport", port] for port in after[0] - before[0]]
    rules += [["dport", port] for port in after[1] - before[1]]

    (stopped,) = ask(actors[1:], os.getpid)
    calls = start(actors[:1], lambda: int(troupe.world().allreduce(1)))
    os.kill(stopped, signal.SIGSTOP)
    time.sleep(4)
    os.kill(stopped, signal.SIGCONT)
    assert ray.get(calls + start(actors[1:], lambda: int(troupe.world().allreduce(1)))) == [2, 2]

    filter_troupe("add")
    try:
        calls = start(actors, lambda: int(troupe.world().allreduce(1)))
        time.sleep(2.5)
    finally:
        filter_troupe("delete")
    assert ray.get(calls) == [2, 2]

    filter_troupe("add")
    try:
        call = lost_rank(lambda comm: comm.send(np.ones(1 << 20), 1 - comm.rank, timeout=15))
        assert ask(actors, call) == [1, 0]
        world.close()
    finally:
        filter_troupe("delete")
    with form_world(actors):
        assert ask(actors, lambda: int(troupe.world().allreduce(1))) == [2, 2]
