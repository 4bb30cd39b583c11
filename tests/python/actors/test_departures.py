"""What a member has sent outlasts it, and nobody waits for one that has gone."""

import os
import time

import numpy as np
import pytest
import ray

import troupe
from troupe.ray import form_world
from troupe.ray._world import assemble, communicator_of, leave_world


@pytest.fixture
def make_calls():
    """Rank 0 gets through these alone, if the last rank is on its node."""

    def make_calls(comm):  # Local, as actors cannot import this module.
        if comm.rank == 0:
            for rank in range(1, comm.size):
                comm.send(7, rank)
                comm.isend(np.arange(600), rank, tag=1).wait()
        else:
            assert comm.recv(0, tag=1).tolist() == list(range(600))
            assert comm.recv(None) == 7
        assert comm.bcast(np.arange(3) + comm.rank).tolist() == [0, 1, 2]
        assert comm.scatter(np.arange(comm.size)) == comm.rank
        gathered = comm.gather(comm.rank, root=comm.size - 1)
        return None if gathered is None else gathered.tolist()

    return make_calls


def test_closing_a_world_spares_late_members(veterans, ask, make_calls):
    def converse():
        comm = troupe.world()
        comm.send(comm.rank, comm.rank % 3 + 1, tag=2)
        return int(comm.recv(None, tag=2, timeout=20))

    def meet():
        with pytest.raises(troupe.Error, match="rank 0 has closed the world"):
            troupe.world().allreduce(1, timeout=20)

    actors = [veterans[index] for index in (0, 1, 3, 2)]
    with form_world(actors) as world:
        token = world.token
        ask(actors[:1], lambda: (make_calls(troupe.world()), leave_world(token, 0.01)))
        time.sleep(0.3)  # For the news to arrive.
        assert ask(actors[1:], lambda: make_calls(troupe.world())) == [None, None, [0, 1, 2, 3]]
        assert ask(actors[1:], converse) == [3, 1, 2]
        ask(actors[1:], meet)


def test_a_private_world_outlasts_a_member_that_is_killed(veterans, hire, ask, make_calls):
    """Such are the groups of PyTorch and of ray.util.collective."""

    def wait_in_vain():
        comm = communicator_of(token)
        with pytest.raises(troupe.PeerLostError) as caught:
            comm.recv(None if comm.rank == 1 else 1, timeout=20)
        return caught.value.rank

    (victim,) = hire(1)
    with assemble([victim, *veterans[:3]], "private", 60, is_private=True) as world:
        token = world.token
        ask([victim], lambda: make_calls(communicator_of(token)))
        ray.kill(victim)
        time.sleep(0.5)
        assert ask(veterans[:3], lambda: make_calls(communicator_of(token)))[-1] == [0, 1, 2, 3]
        assert ask(veterans[:3], wait_in_vain) == [0] * 3


@pytest.mark.parametrize("is_pending", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda comm: comm.isend(np.ones(1 << 20), 0),
        lambda comm: comm.irecv(0),
        lambda comm: comm.irecv(None),
        lambda comm: comm.ireduce(1, root=1),
    ],
    ids=["send", "receive", "any source", "mismatch"],
)
def test_a_call_that_needs_a_member_that_has_left_fails(veterans, ask, call, is_pending):
    def begin():
        troupe.request = call(troupe.world())

    def leave():
        troupe.world().ibcast(1).done()
        leave_world(token, 0)

    with form_world(veterans[:2]) as world:
        token = world.token
        ask(veterans[1:2] * is_pending, begin)
        ask(veterans[:1], leave)
        time.sleep(0.1)
        with pytest.raises(troupe.Error, match=r"closed the world|bcast") as caught:
            ask(veterans[1:2], lambda: (is_pending or begin(), troupe.request.wait(20)))
        assert not isinstance(caught.value, TimeoutError)


def test_a_world_is_formed_with_actors_that_restart(veterans, hire, start, ask, tmp_path):
    class Slow:
        def __init__(self):
            while (tmp_path / "hold").exists():
                time.sleep(0.05)

    def restart_it_meanwhile():
        time.sleep(0.5)  # It has given its card by now.
        os.kill(process, 9)

    (actor,) = hire(1, Slow, max_restarts=2)
    actors = [veterans[0], actor]
    ask([actor], int)
    (tmp_path / "hold").touch()
    with pytest.raises(ray.exceptions.RayActorError):
        ask([actor], lambda: os._exit(1))
    with pytest.raises(troupe.TimeoutError, match=r"rank 1 .* restarting"):
        form_world(actors, timeout=0.3)
    (tmp_path / "hold").unlink()
    with form_world(actors):
        assert ask(actors, lambda: int(troupe.world().allreduce(1))) == [2, 2]
    (process,) = ask([actor], os.getpid)
    start(veterans[:1], restart_it_meanwhile)
    with form_world(actors):
        assert ask(actors, lambda: int(troupe.world().allreduce(1))) == [2, 2]
