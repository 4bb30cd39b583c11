"""What needs fresh actors behind Ray's own APIs: their deaths, and JAX."""

import os
import signal
import threading
import time

import numpy as np
import pytest
import ray
import torch
from ray.dag import InputNode, MultiOutputNode
from ray.experimental import internal_kv
from ray.experimental.collective import allreduce
from ray.util import collective

import troupe
import troupe.ray


@pytest.fixture(scope="module")
def member_class():
    @ray.remote(num_cpus=0, enable_tensor_transport=True)
    class Member:
        def call(self, function, *arguments):
            return function(*arguments)

        def ones(self, seconds):
            time.sleep(seconds)
            return torch.ones(2)

    return Member


@pytest.fixture(scope="module")
def survivor(member_class):
    """Older than the name, and never passed to `register`."""
    actor = member_class.remote()
    ray.get(actor.call.remote(int))
    troupe.ray.register()
    return actor


@pytest.fixture
def victim(member_class, survivor):
    """On another node than the driver, if there is one."""
    node = max(node["NodeManagerAddress"] for node in ray.nodes())
    actor = member_class.options(resources={f"node:{node}": 0.001}).remote()
    troupe.ray.register([actor])
    yield actor
    ray.kill(actor)


def on(actor, function, *arguments):
    return ray.get(actor.call.remote(function, *arguments), timeout=60)


def direct(actor, function, *arguments):
    return actor.call.options(tensor_transport="troupe").remote(function, *arguments)


def test_jax_arrays_from_an_old_actor_and_a_decorated_async_method(survivor):
    def make():
        import jax

        return jax.numpy.arange(100_000, dtype="int32"), jax.random.key(3)

    @ray.remote(num_cpus=0)
    class Doubler:
        @ray.method(tensor_transport="troupe")
        async def double(self, pair):
            return 2 * pair[0], pair[1]

    def check(pair):
        import jax

        return isinstance(pair[0], jax.Array), int(pair[0][-1]), bool(pair[1] == jax.random.key(3))

    doubler = Doubler.remote()
    doubled = doubler.double.remote(direct(survivor, make))
    assert on(survivor, check, doubled) == (True, 199_998, True)
    assert ray.experimental.get_local_object_locations([doubled])[doubled]["object_size"] < 2000


def test_a_source_that_dies_amid_a_transfer(survivor, victim):
    def die_when_asked_to_send():
        troupe.ray._pairs.Pair.start_send = lambda *_: os._exit(1)

    process = on(survivor, os.getpid)
    assert on(survivor, len, direct(victim, np.ones, 3)) == 3
    on(victim, die_when_asked_to_send)
    with pytest.raises(ray.exceptions.RayError, match="has died"):
        on(survivor, len, direct(victim, np.ones, 3))
    assert on(survivor, os.getpid) == process


def test_a_receiver_with_no_room_and_one_that_dies(survivor, victim):
    def replace_receive(make):
        pair = troupe.ray._pairs.Pair
        pair.start_receive, troupe.spare = make or troupe.spare, pair.start_receive

    arrays = direct(survivor, lambda: [np.ones(1_000_000), np.ones(1_000_000)])
    on(victim, replace_receive, lambda *_: np.empty(1 << 50))
    with pytest.raises(ray.exceptions.RayError, match="Unable to allocate"):
        on(victim, len, arrays)
    on(victim, replace_receive, None)
    assert on(victim, len, arrays) == 2
    on(victim, replace_receive, lambda *_: os._exit(1))
    with pytest.raises(ray.exceptions.RayActorError):
        on(victim, len, arrays)
    assert len(ray.get(arrays, timeout=20)) == 2


def test_a_get_from_a_stopped_source_times_out_and_can_be_repeated(survivor, victim):
    process, ones = on(victim, os.getpid), direct(victim, np.ones, 1_000_000)
    assert ray.get(ones, timeout=20).all()
    os.kill(process, signal.SIGSTOP)
    with pytest.raises(ray.exceptions.GetTimeoutError):
        ray.get(ones, timeout=0.3)
    os.kill(process, signal.SIGCONT)
    assert ray.get(ones, timeout=20).all()


@pytest.fixture
def adding():
    """Actors cannot import this module, but a local function is pickled whole."""

    def add(name):
        collective.allreduce(x := np.ones(1), name)
        return x.item()

    return add


def test_a_declared_member_that_dies_before_its_first_call(survivor, victim, adding):
    on(survivor, troupe.ray.register)
    collective.create_collective_group([survivor, victim], 2, [0, 1], "troupe", "declared")
    ray.kill(victim)
    with pytest.raises(troupe.PeerLostError, match="rank 1 has died"):
        on(survivor, adding, "declared")
    on(survivor, collective.destroy_collective_group, "declared")


def test_a_name_outlives_a_first_member_that_was_killed(survivor, victim, member_class, adding):
    def join_and_add(rank):
        collective.init_collective_group(2, rank, "troupe", "reused")
        return adding("reused")

    troupe.ray.register([survivor, heir := member_class.remote()])
    victim.call.remote(join_and_add, 0)
    while b"reused/all" not in b"".join(internal_kv._internal_kv_list("", namespace=b"troupe")):
        time.sleep(0.05)
    ray.kill(victim)
    early = survivor.call.remote(join_and_add, 1)
    time.sleep(1)
    assert (on(heir, join_and_add, 0), ray.get(early)) == (2, 2)
    heir.call.remote(collective.send, np.ones(1), 1, "reused")
    on(survivor, lambda: collective.recv(np.ones(1), 0, "reused"))
    ray.kill(heir)
    with pytest.raises(troupe.PeerLostError, match="group reused: rank 0 has died"):
        on(survivor, lambda: collective.recv(np.ones(1), 0, "reused"))
    with pytest.raises(troupe.PeerLostError, match="rank 0"):
        on(survivor, adding, "reused")
    on(survivor, collective.destroy_collective_group, "reused")


def test_a_graph_ends_when_a_member_dies(survivor, victim):
    transport = troupe.ray.GraphCommunicator([survivor, victim])
    with InputNode() as seconds:
        nodes = [survivor.ones.bind(seconds[0]), victim.ones.bind(seconds[1])]
    graph = MultiOutputNode(allreduce.bind(nodes, transport=transport)).experimental_compile()
    assert [x.tolist() for x in ray.get(graph.execute(0, 0))] == [[2, 2]] * 2
    threading.Timer(0.5, ray.kill, [victim]).start()
    with pytest.raises((troupe.PeerLostError, ray.exceptions.RayError)):
        ray.get(graph.execute(0, 60), timeout=30)
    graph.teardown()
    # This runs on the thread that ran the graph.
    assert len(ray.get(direct(survivor, np.ones, 1), _use_object_store=True, timeout=20)) == 1
