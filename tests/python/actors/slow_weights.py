"""The weight store with PyTorch and JAX, and with actors that die or stop."""

import os
import signal
import threading
import time

import numpy as np
import pytest
import ray

import troupe
import troupe.ray

LENGTH = 6_000_000  # Three chunks.


def begin(actor, function, *arguments):
    return actor.__ray_call__.remote(lambda _self: function(*arguments))


def on(actor, function, *arguments):
    return ray.get(begin(actor, function, *arguments), timeout=90)


def publisher(store):
    return lambda version: store.publish({"w": np.full(LENGTH, float(version))}, version)


def puller(store):
    def pull(least, after_a_chunk=None):
        """As if on a node of its own."""
        from troupe.ray import _rpc
        from troupe.ray._weights import pull as module

        def assign(*arguments):
            module.assign = usual
            usual(*arguments)
            after_a_chunk()

        _rpc.own_node, usual = lambda: str(os.getpid()), module.assign
        if after_a_chunk:
            module.assign = assign
        version = store.pull(into := {"w": np.zeros(LENGTH)}, least)
        assert (into["w"] == version).all()
        return version

    return pull


def pause_at(gate):
    def pause():
        gate.touch()
        while gate.exists():
            time.sleep(0.02)

    return pause


def await_file(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_pytorch_to_jax_and_back(hire):
    def publish_dtensors(rank):
        import torch
        import torch.distributed as dist
        from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh
        from torch.testing._internal.distributed.fake_pg import FakeStore

        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=2)
        mesh, whole = init_device_mesh("cpu", (2,)), torch.arange(24.0).reshape(4, 6)
        layer = {
            "weight": DTensor.from_local(whole.chunk(2, 1)[rank], mesh, [Shard(1)]),
            "bias": DTensor.from_local(whole[0].bfloat16(), mesh, [Replicate()]),
            "packed": torch.arange(6, dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
            "_extra_state": None,
        }
        first.publish({"layer": layer}, 1)

    def relay_through_jax():
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        rows = NamedSharding(Mesh(np.array(jax.devices()), ("d",)), PartitionSpec("d"))
        weight, bias = jax.device_put([np.zeros((4, 6), "f"), np.zeros(6, "e")], rows)
        first.pull(state := {"layer": {"weight": weight, "bias": bias}})
        assert state["layer"]["weight"].sharding == rows
        keys = jax.device_put(jax.random.split(jax.random.key(1)), rows)
        second.publish(state["layer"] | {"keys": keys}, 1)
        second.pull(again := {"keys": jax.random.split(jax.random.key(0))})
        assert np.array_equal(jax.random.key_data(again["keys"]), jax.random.key_data(keys))
        assert dict(second.items(1, kind="jax"))["keys"].dtype == keys.dtype
        assert isinstance(dict(second.items(1))["keys"], np.ndarray)
        second.publish(state["layer"], 2)

    def pull_into_a_module():
        import torch

        with torch.inference_mode():
            linear = torch.nn.Linear(6, 4, bias=False, dtype=torch.bfloat16)
        bias = torch.nn.Parameter(torch.zeros(6))
        packed = torch.zeros(12, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)[::2]
        second.pull(linear.state_dict() | {"bias": bias}, at_least=2)
        first.pull({"layer.packed": packed})
        with pytest.raises(troupe.MismatchError, match="float4_e2m1fn_x2 is not cast"):
            first.pull({"layer.packed": torch.zeros(6)})
        with pytest.raises(TypeError, match=r"pass its state_dict\(\)"):
            first.pull(linear)
        loaded = dict(second.items(2))["weight"]
        assert loaded.equal(linear.weight.float())
        return linear.weight.flatten().tolist(), bias.tolist(), packed.view(torch.uint8).tolist()

    *trainers, middle = hire(3)
    with troupe.ray.weight_store(trainers) as first, troupe.ray.weight_store([middle]) as second:
        calls = [begin(actor, publish_dtensors, rank) for rank, actor in enumerate(trainers)]
        ray.get([*calls, begin(middle, relay_through_jax)], timeout=120)
        assert on(trainers[1], pull_into_a_module) == ([*range(24)], [*range(6)], [*range(6)])


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_a_relay_that_dies_or_stops_harms_nobody(hire, tmp_path, mishap):
    trainer, relay, reader = hire(3)
    with troupe.ray.weight_store([trainer]) as store:
        publish, pull = publisher(store), puller(store)
        on(trainer, publish, 1)
        process = on(relay, os.getpid)
        held_up = begin(relay, pull, 1, pause_at(gate := tmp_path / "gate"))
        await_file(gate)
        waiting = begin(reader, pull, 1)
        assert not ray.wait([waiting], timeout=2)[0]  # For the relay's second chunk.
        os.kill(process, mishap)
        assert ray.get(waiting, timeout=60) == 1
        for version in 2, 3, 4:
            on(trainer, publish, version)
            assert on(reader, pull, version) == version
        if mishap == signal.SIGSTOP:
            gate.unlink()
            os.kill(process, signal.SIGCONT)
            assert ray.get(held_up, timeout=60) == 1


def test_readers_that_lose_their_pins_start_again(hire, tmp_path):
    trainer, first, second, third = hire(4)
    with troupe.ray.weight_store([trainer]) as store:
        publish, pull = publisher(store), puller(store)
        calls = []
        for version, reader in (1, first), (2, second):
            on(trainer, publish, version)
            calls.append(begin(reader, pull, version, pause_at(tmp_path / str(version))))
            await_file(tmp_path / str(version))
        for version in 3, 4:
            on(trainer, publish, version)
            assert on(third, pull, version) == version
        for gate in "12":
            (tmp_path / gate).unlink()
        assert ray.get(calls, timeout=60) == [4, 2]


def test_a_trainer_that_dies_amid_a_pull_or_before_it_publishes(hire):
    trainer, reader, absent = hire(3)
    with troupe.ray.weight_store([trainer]) as store:
        on(trainer, publisher(store), 1)
        process = on(trainer, os.getpid)
        with pytest.raises(troupe.PeerLostError, match=r"trainer 0 has died.* are not whole"):
            on(reader, puller(store), 1, lambda: os.kill(process, signal.SIGKILL) or time.sleep(1))
    with troupe.ray.weight_store([reader, absent]) as store:
        threading.Timer(0.5, ray.kill, [absent]).start()
        with pytest.raises(troupe.PeerLostError, match=r"trainer 1 has died.* Nothing") as raised:
            store.pull({}, timeout=60)
        assert raised.value.rank == 1


def test_a_busy_trainer_serves_and_a_restarted_one_publishes_again(hire, tmp_path):
    reader, trainer = hire(2, max_restarts=1)
    with troupe.ray.weight_store([trainer]) as store:
        publish, pull = publisher(store), puller(store)

        def compute_and_exit():
            publish(9)
            while not (tmp_path / "done").exists():
                sum(range(10_000))
            os._exit(1)

        training = begin(trainer, compute_and_exit)
        assert on(reader, pull, 9) == 9
        (tmp_path / "done").touch()
        with pytest.raises(ray.exceptions.RayActorError):
            ray.get(training)
        ray.get(trainer.__ray_call__.options(max_task_retries=-1).remote(lambda _: publish(5)))
        assert on(reader, pull, None) == 5
