"""Those that import the frameworks, or many actors."""

import numpy as np
import ray

import troupe.ray


def test_arrays_arrive_as_their_own_kind(veterans, ask):
    def produce():
        import jax.numpy as jnp
        import torch

        tensor = torch.ones(50_000, dtype=torch.bfloat16, requires_grad=True)
        with pipe:
            pipe.put({"torch": tensor, "small": torch.tensor(3), "jax": jnp.arange(9000)})
            tensor.detach().zero_()

    def consume():
        import jax
        import torch

        (item,) = pipe
        assert item["torch"].equal(torch.ones(50_000, dtype=torch.bfloat16))
        assert item["small"].equal(torch.tensor(3))
        assert isinstance(item["jax"], jax.Array)
        return int(item["jax"][-1])

    pipe = troupe.ray.pipe(veterans[:1], veterans[1:2])
    ask(veterans[:1], produce)
    assert ask(veterans[1:2], consume) == [8999]


def test_resharding_from_torch_to_jax(veterans, start):
    def give():
        import torch

        plan.move(torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T)

    def take():
        import jax

        shard = plan.move(kind="jax")
        return isinstance(shard, jax.Array), shard.dtype.name, shard.tolist()

    with troupe.ray.reshard(veterans[:1], veterans[1:2], target_axis=1) as plan:
        got = ray.get(start(veterans[:1], give) + start(veterans[1:2], take), timeout=120)
    assert got[1] == (True, "bfloat16", [[0, 2, 4], [1, 3, 5]])


def test_members_exit_the_moment_they_are_through(hire, start):
    def produce():
        with pipe:
            for _ in range(100):
                pipe.put(np.ones(20_000))

    producers, consumers = hire(3), hire(3)
    pipe = troupe.ray.pipe(producers, consumers, capacity=1 << 20)
    calls = start(producers, produce) + start(consumers, lambda: sum(1 for _ in pipe))
    working = dict(zip(calls, producers + consumers, strict=True))
    while working:
        (call,), _ = ray.wait(list(working), timeout=60)
        ray.kill(working.pop(call))
    assert sum(ray.get(calls[3:])) == 300
