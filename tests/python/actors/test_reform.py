"""`World.reform`. tests/python/reforms.py has more cases, on processes that start quickly."""

import contextlib
import os
import time

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import form_world


@pytest.fixture
def assert_members(ask):
    def identify():
        comm = troupe.world()
        return comm.alltoall(np.full(comm.size, os.getpid()), timeout=20).tolist()

    def assert_members(world, actors):
        assert (world.actors, world.size) == (actors, len(actors))
        assert ask(actors, identify) == [ask(actors, os.getpid)] * len(actors)

    return assert_members


def test_a_world_grows_shrinks_and_changes_order(veterans, ask, assert_members):
    def keep():
        troupe.kept = troupe.world(), troupe.world().split(0)

    def use_kept():
        for comm in vars(troupe).pop("kept"):
            with pytest.raises(troupe.Error, match='world "default" has been reformed'):
                comm.barrier()

    a, b, c, d = veterans
    with form_world([a, c]) as world:  # On one node, so that they have yet to open the network.
        for members in [a, c, b, d], [d, c, a], [b], [b], [a, b]:
            old = world.actors
            ask(old, keep)
            world.reform(iter(members))
            assert_members(world, members)
            ask(old, use_kept)
        with pytest.raises(troupe.Error, match="no world named 'default'"):
            ask([d], troupe.world)
    with form_world(veterans) as world:
        assert_members(world, veterans)


def test_survivors_keep_their_connections(veterans, ask, assert_members):
    def sockets():
        links = set()
        for number in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                links.add(os.readlink(f"/proc/self/fd/{number}"))
        return {link for link in links if link.startswith("socket:")}

    def rings():
        with open("/proc/self/maps") as maps:
            return {line.split()[4] for line in maps if "troupe-ring" in line}

    survivors = veterans[:3]
    of_ray = set().union(*ask(survivors, sockets))
    with form_world(survivors) as world:
        assert_members(world, survivors)
        # In a larger world, the failure detectors have other neighbours.
        for members, look in (survivors[::-1], sockets), (veterans, rings):
            before = set().union(*ask(survivors, look)) - of_ray
            world.reform(members)
            assert_members(world, members)
            assert set() < before <= set().union(*ask(survivors, look))


def test_a_reform_that_fails_changes_nothing(veterans, hire, start, ask, assert_members, tmp_path):
    def stay_busy():
        while not (tmp_path / "go").exists():
            time.sleep(0.01)

    (dead,) = hire(1)
    ray.kill(dead)
    pair = veterans[:2]
    with form_world(pair) as world:
        with pytest.raises(troupe.PeerLostError, match=r"reform: rank 1 .* has died") as caught:
            world.reform([pair[0], dead, veterans[2]])
        assert caught.value.rank == 1
        with form_world(veterans[3:]), pytest.raises(ValueError, match=r"rank 3 .* already"):
            world.reform(veterans)
        start(veterans[2:3], stay_busy)
        with pytest.raises(troupe.TimeoutError, match=r"reform: .*rank 2 .* did not join"):
            world.reform(veterans, timeout=0.1)
        assert_members(world, pair)
        (tmp_path / "go").touch()
        with pytest.raises(troupe.Error, match="no world named 'default'"):
            ask(veterans[2:3], troupe.world)
        world.reform(veterans)
        assert_members(world, veterans)


def test_a_restarted_actor_rejoins_after_a_shrink(veterans, hire, ask, assert_members):
    def outlive():
        with pytest.raises(troupe.PeerLostError):
            troupe.world().barrier(timeout=20)
        troupe.world().shrink(timeout=20)
        return int(troupe.world().allreduce(1))

    actors = [*veterans[:2], *hire(1, max_restarts=1)]
    with form_world(actors) as world:
        with pytest.raises(ray.exceptions.RayActorError):
            ask(actors[2:], lambda: os._exit(1))
        assert ask(actors[:2], outlive) == [2, 2]
        world.reform(actors)
        assert_members(world, actors)


def test_an_actor_that_is_left_out_stops_waiting(veterans, start, assert_members):
    with form_world(veterans[:3]) as world:
        (blocked,) = start(veterans[2:3], lambda: troupe.world().recv(0, timeout=20))
        world.reform(veterans[:2])
        with pytest.raises(troupe.Error, match="has been reformed"):
            ray.get(blocked)
        assert_members(world, veterans[:2])


def test_bad_arguments(veterans):
    with form_world(veterans[:1]) as world:
        with pytest.raises(ValueError, match=r"reform: actors\[0\] and actors\[1\] are the same"):
            world.reform(veterans[:1] * 2)
        with pytest.raises(ValueError, match="reform: there are no actors"):
            world.reform([])
        with pytest.raises(TypeError, match="reform: actors is Actor"):
            world.reform(veterans[0])
        with pytest.raises(ValueError, match="reform: timeout is -1"):
            world.reform(veterans, timeout=-1)
    with pytest.raises(troupe.Error, match="reform: 'default' has been closed"):
        world.reform(veterans)
