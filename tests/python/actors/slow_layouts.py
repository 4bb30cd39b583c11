"""DTensors and JAX arrays of several processes, in reshardings and pipes."""

import socket
import sys

import numpy as np
import pytest
import ray

import troupe
import troupe.ray

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Actors cannot import it.

WHOLE = np.arange(12 * 4, dtype=np.float32).reshape(12, 4)


def by_rank(actors, function):
    calls = [
        actor.__ray_call__.remote(lambda _self, rank: function(rank), rank)
        for rank, actor in enumerate(actors)
    ]
    return ray.get(calls, timeout=120)


@pytest.fixture(scope="module")
def actors(veterans, tmp_path_factory):
    """All four are in one process group of PyTorch's, and the last two in one cluster of JAX's."""

    def free_address(_rank):
        with socket.create_server((ray.util.get_node_ip_address(), 0)) as listener:
            return "{}:{}".format(*listener.getsockname())

    def join(rank):
        import torch.distributed as dist

        dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=4)
        if rank >= 2:
            import jax

            jax.config.update("jax_num_cpu_devices", 2)
            jax.distributed.initialize(address, 2, rank - 2, cluster_detection_method="deactivate")
            jax.devices()

    store = tmp_path_factory.mktemp("gloo") / "store"
    (address,) = by_rank(veterans[2:3], free_address)
    by_rank(veterans, join)
    return veterans


def dtensor(values, *axes):
    import torch
    from torch.distributed import tensor as dt

    mesh = dt.init_device_mesh("cpu", (2, 2) if len(axes) == 2 else (4,))
    placements = [dt.Replicate() if axis is None else dt.Shard(axis) for axis in axes]
    return dt.distribute_tensor(torch.tensor(values), mesh, placements)


def jax_array(values, *spec):
    import jax

    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("process", "device"))
    sharding = jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))
    return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])


def test_dtensors_to_dtensors(actors):
    def play(_rank):
        import torch
        from torch.distributed import tensor as dt
        from torch.distributed.fsdp import fully_shard
        from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

        torch.manual_seed(0)
        mesh = dt.init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
        model = parallelize_module(torch.nn.Linear(3, 7), mesh["tensor"], ColwiseParallel())
        state = fully_shard(model, mesh=mesh["data"]).state_dict()
        for axes in (0, 0), (None, -1), (-1, 0), (-1,):
            out = {name: dtensor(np.zeros(x.shape, "f4"), *axes) for name, x in state.items()}
            assert plan.move(state, out=out) is out
            assert all(out[name].full_tensor().equal(x.full_tensor()) for name, x in state.items())
        with pytest.raises(ValueError, match=r"move: shard: the DTensor has the placement Partial"):
            plan.move(dt.DTensor.from_local(torch.ones(2), mesh["data"], [dt.Partial()]))

    with troupe.ray.reshard(actors, actors[::-1]) as plan:
        by_rank(actors, play)


def test_between_dtensors_and_jax(actors):
    def play(rank):
        rows = dtensor(WHOLE, 0)
        template = jax_array(np.zeros_like(WHOLE), "device", "process") if rank >= 2 else None
        got = there.move({"w": rows}, out={"w": template} if rank >= 2 else None)
        if rank >= 2:
            assert got["w"].sharding == template.sharding
            for shard in got["w"].addressable_shards:
                np.testing.assert_array_equal(shard.data, WHOLE[shard.index])
        columns = back.move(got and got["w"], out=dtensor(np.zeros_like(WHOLE), None, 1))
        np.testing.assert_array_equal(columns.full_tensor(), WHOLE)

    reshard = troupe.ray.reshard
    with reshard(actors, actors[2:]) as there, reshard(actors[2:], actors) as back:
        by_rank(actors, play)


def test_jax_arrays_of_one_process_are_joined(actors):
    def play(rank):
        import jax

        mesh = jax.sharding.Mesh(jax.local_devices(), "device")
        sharding = jax.NamedSharding(mesh, jax.sharding.PartitionSpec(None, "device"))
        own = jax.device_put(np.split(WHOLE, 2)[rank], sharding)
        got = plan.move(own, out=own)
        assert got.sharding == sharding
        np.testing.assert_array_equal(got, np.split(WHOLE, 2)[1 - rank])

    with troupe.ray.reshard(actors[2:], actors[:1:-1]) as plan:
        by_rank(actors[2:], play)


def test_local_parts_arrive_as_shards_that_can_be_resharded(actors):
    def play(rank):
        item = {"uneven": dtensor(WHOLE[:3], 0), "grid": dtensor(WHOLE, 1, 0)}
        item["jax"] = jax_array(WHOLE, ("device", "process")) if rank >= 2 else None
        with pipe:
            pipe.put(item, key=rank + 1)
            item["uneven"].zero_()
        (got,) = pipe
        assert isinstance(got["grid"], troupe.Shard)
        if spread := got.pop("jax"):
            first = 3 * ((rank - 1) % 2)
            assert [shard.offset for shard in spread] == [(first, 0), (first + 6, 0)]
            for shard in spread:
                np.testing.assert_array_equal(shard.array, WHOLE[np.ix_(*shard.box)])
        return plan.move(got)

    pipe = troupe.ray.pipe(actors, actors)
    with troupe.ray.reshard(actors, actors[:1]) as plan:
        whole = by_rank(actors, lambda rank: {k: x.numpy() for k, x in (play(rank) or {}).items()})
    np.testing.assert_equal(whole[0], {"uneven": WHOLE[:3], "grid": WHOLE})


def test_a_dtensor_is_its_local_tensor_to_a_communicator(actors):
    def play(rank):
        import torch

        copies = troupe.world().split(rank % 2)  # Those that hold the same rows.
        state = {"w": dtensor(WHOLE, None, 0)}
        state["w"].to_local().mul_(copies.rank)
        assert copies.allreduce(state, "mean", out=state) is state
        np.testing.assert_array_equal(state["w"].full_tensor(), WHOLE / 2)
        rows = dtensor(WHOLE[:7], 0)
        gathered = troupe.world().allgather(rows, concat=True)
        assert type(gathered) is torch.Tensor
        np.testing.assert_array_equal(gathered, WHOLE[:7])
        columns = dtensor(WHOLE, 1)
        troupe.world().sendrecv(columns, (rank + 1) % 4, (rank - 1) % 4, out=columns)
        np.testing.assert_array_equal(columns.full_tensor(), np.roll(WHOLE, 1, 1))

    with troupe.ray.form_world(actors):
        by_rank(actors, play)


def test_every_dtype(actors):
    def arrays():
        import jax
        import ml_dtypes
        import torch

        bits = np.arange(4 * 64, dtype=np.uint8).reshape(4, 64) % 3 % 2
        for dtype in sorted({x for x in vars(torch).values() if type(x) is torch.dtype}, key=str):
            if not str(dtype).startswith("torch.q"):  # Quantized tensors have a scale too.
                yield str(dtype), torch.tensor(bits).view(dtype)
        for name in ml_dtypes.__all__:
            is_known = isinstance(getattr(jax.numpy, name, None), type(jax.numpy.int8))
            if is_known and not name.startswith("float6"):  # XLA has none of those on a CPU.
                yield name, jax.device_put(bits.view(getattr(ml_dtypes, name)))
        yield "keys", jax.random.split(jax.random.key(0), (4, 6))

    def bytes_of(x):
        import jax
        import torch

        if isinstance(x, torch.Tensor):
            return x.view(torch.uint8).numpy().tobytes()
        return np.asarray(x if isinstance(x.dtype, np.dtype) else jax.random.key_data(x)).tobytes()

    def check(got):
        for name, due in arrays():
            assert (type(got[name]), got[name].dtype) == (type(due), due.dtype), name
            assert (got[name].shape, bytes_of(got[name])) == (due.shape, bytes_of(due)), name

    def play(rank):
        own = dict(arrays())
        with pipe:
            pipe.put(own, key=rank + 1)
        check(*pipe)
        columns = there.move({name: troupe.Shard(x, (0, 0), x.shape) for name, x in own.items()})
        whole = back.move(columns, out=own)
        check(whole)
        with pytest.raises(TypeError, match="out is an expanded view"):
            back.move(columns, out={"x": own["torch.int8"][:1].expand(4, 64)})

    two = actors[2:]
    pipe = troupe.ray.pipe(two, two)
    with (
        troupe.ray.reshard(two, two, target_axis=1) as there,
        troupe.ray.reshard(two, two, source_axis=1) as back,
    ):
        by_rank(two, play)
