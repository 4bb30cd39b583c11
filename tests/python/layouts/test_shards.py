"""Layouts, against PyTorch and JAX. One process plays every rank, with a fake process group."""

import contextlib
import itertools
import math
import random

import jax
import numpy as np
import pytest
import torch
import torch.distributed as dist
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from torch.distributed import tensor as dt
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.debug import _clear_sharding_prop_cache
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

from troupe import Shard
from troupe._arrays import expose
from troupe._shards import index_in, jax_array_from, overlap, shards_of, whole_shape

jax.config.update("jax_num_cpu_devices", 6)


def numbered(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def times_held(value, whole):
    """How often `value` holds each element of `whole`, which it must agree with."""
    assert whole_shape(value) == whole.shape
    counts = np.zeros(whole.shape, int)
    for shard in shards_of(value):
        index = index_in(shard.box, tuple(map(range, whole.shape)))
        assert shard.box == Shard(shard.array, shard.offset, shard.shape).box
        assert np.asarray(shard.array).size > 0
        np.testing.assert_array_equal(np.asarray(shard.array), whole[index], strict=True)
        counts[index] += 1
    return counts


@contextlib.contextmanager
def playing(rank, size):
    dist.init_process_group("fake", rank=rank, world_size=size, store=FakeStore())
    try:
        yield
    finally:
        dist.destroy_process_group()
        _clear_sharding_prop_cache()  # Or results would have the mesh of an earlier rank.


def meshes_of(shape):
    for rank in range(math.prod(shape)):
        with playing(rank, math.prod(shape)):
            yield dt.init_device_mesh("cpu", shape, mesh_dim_names=tuple("abc"[: len(shape)]))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1], (0,), (1,)), TypeError, r"array is \[1\], but must be an array"),
        ((np.ones(2), 0, (4,)), TypeError, "offset is 0, but must be a tuple of integers"),
        ((np.ones(2), (0,), (4.0,)), TypeError, r"shape is \(4.0,\)"),
        ((np.ones(2), (0, 0), (4,)), ValueError, "offset is .* an integer for each axis"),
        ((np.ones(2), (3,), (4,)), ValueError, "along axis 0 it covers 3:5"),
        ((np.ones(2), (-1,), (4,)), ValueError, "along axis 0 it covers -1:1"),
    ],
)
def test_a_shard_checks_its_arguments(arguments, error, words):
    with pytest.raises(error, match=f"^Shard: .*{words}"):
        Shard(*arguments)


def test_boxes():
    assert overlap((range(4), range(2, 5)), (range(3, 9), range(3))) == (range(3, 4), range(2, 3))
    assert overlap((range(4), range(2)), (range(4), range(2, 3))) is None
    assert overlap((), ()) == ()
    for scalar in np.zeros(()), torch.zeros(()):
        scalar[index_in((), ())][...] = 3
        assert scalar == 3


def test_arrays_shards_and_lists():
    whole = numbered((4, 3))
    assert times_held(whole, whole).all()
    assert times_held(np.float32(0), numbered(())) == 1
    fused = [Shard(whole[rows], [rows.start, 0], [4, 3]) for rows in np.s_[0:1, 2:2, 3:4]]
    assert times_held(fused, whole)[:, 0].tolist() == [1, 0, 0, 1]
    weight = torch.nn.Parameter(torch.zeros(2))
    shards_of(Shard(weight, (1,), (5,)))[0].array.fill_(7)
    assert weight.tolist() == [7, 7]
    with pytest.raises(ValueError, match=r"one tensor, .* shapes \(4, 3\) and \(5, 3\)"):
        shards_of([fused[0], Shard(whole, (0, 0), (5, 3))])
    with pytest.raises(ValueError, match="dtypes float32 and float64"):
        shards_of([fused[0], Shard(np.ones((1, 1)), (0, 0), (4, 3))])
    for bad in None, [], [whole], "weights":
        with pytest.raises(TypeError, match="must be an array, a DTensor"):
            shards_of(bad)


@pytest.mark.parametrize("mesh_shape", [(3,), (2, 3), (2, 2, 2)])
def test_random_dtensors(mesh_shape):
    draw = random.Random(len(mesh_shape))

    def placement(axes):
        if not axes or draw.random() < 0.2:
            return dt.Replicate()
        if draw.random() < 0.3:
            return _StridedShard(draw.randrange(axes), split_factor=draw.randint(2, 3))
        return dt.Shard(draw.randrange(axes))

    wholes = [numbered(draw.choices(range(14), k=draw.randrange(4))) for _ in range(60)]
    layouts = [[placement(whole.ndim) for _ in mesh_shape] for whole in wholes]
    counts = [0] * len(wholes)
    for mesh in meshes_of(mesh_shape):
        for case, (whole, layout) in enumerate(zip(wholes, layouts, strict=True)):
            x = dt.distribute_tensor(torch.tensor(whole), mesh, layout, src_data_rank=None)
            counts[case] += times_held(x, whole)
            for shard in shards_of(x):
                shard.array.fill_(-1)
            assert (x.to_local() == -1).all()
    for count, layout in zip(counts, layouts, strict=True):
        copies = math.prod(itertools.compress(mesh_shape, [p.is_replicate() for p in layout]))
        assert (count == copies).all(), layout


def test_fsdp_over_tensor_parallelism_with_uneven_chunks():
    wholes = [numbered((rows, 3)) for rows in (1, 8, 9, 11, 17)]
    cases = list(itertools.product(wholes, (0, 1)))
    counts = [0] * len(cases)
    for mesh in meshes_of((4, 2)):
        model = torch.nn.Module()
        for case, (whole, axis) in enumerate(cases):
            x = dt.distribute_tensor(
                torch.tensor(whole), mesh["b"], [dt.Shard(axis)], src_data_rank=None
            )
            model.register_parameter(f"p{case}", torch.nn.Parameter(x))
        fully_shard(model, mesh=mesh["a"])
        for case, x in enumerate(model.state_dict().values()):
            assert x.device_mesh.get_coordinate() == mesh.get_coordinate()
            counts[case] += times_held(x, cases[case][0])
    assert all((count == 1).all() for count in counts)


def test_odd_dtensors():
    with playing(1, 3):
        mesh = dt.init_device_mesh("cpu", (3,))
        with pytest.raises(ValueError, match=r"Partial\(sum\).* redistribute it"):
            shards_of(dt.DTensor.from_local(torch.ones(2), mesh, [dt.Partial()]))
        lopsided = dt.DTensor.from_local(
            torch.ones(5), mesh, [dt.Shard(0)], shape=(6,), stride=(1,)
        )
        with pytest.raises(ValueError, match=r"shape \(2,\), but that has shape \(5,\)"):
            shards_of(lopsided)
        inner = dt.DTensor.from_local(torch.ones(2), mesh, [dt.Shard(0)])
        assert [s.box for s in shards_of(Shard(inner, (10,), (20,)))] == [(range(12, 14),)]
        elsewhere = dt.distribute_tensor(torch.ones(4), dt.DeviceMesh("cpu", [0, 2]), [dt.Shard(0)])
        assert (whole_shape(elsewhere), shards_of(elsewhere)) == ((4,), [])


@pytest.mark.parametrize("shape", [(), (0, 6), (6,), (12, 6), (6, 6, 6)])
def test_jax_arrays(shape):
    mesh = Mesh(np.array(jax.devices()).reshape(2, 3), ("a", "b"))
    whole = numbered(shape)
    for spec in itertools.product([None, "a", "b", ("b", "a")], repeat=len(shape)):
        names = [name for entry in spec for name in entry or ()]
        if len(names) > len(set(names)):
            continue
        x = jax.device_put(whole, NamedSharding(mesh, PartitionSpec(*spec)))
        assert (times_held(x, whole) == 1).all()
        assert all(len(shard.array.devices()) == 1 for shard in shards_of(x))
        blocks = [Shard(np.asarray(s.array) + 1, s.offset, s.shape) for s in shards_of(x)]
        made = jax_array_from(x, blocks)
        assert (made.sharding, made.dtype) == (x.sharding, x.dtype)
        np.testing.assert_array_equal(made, whole + 1)


def test_random_keys():
    sharding = NamedSharding(Mesh(jax.devices()[:2], "a"), PartitionSpec("a"))
    keys = jax.device_put(jax.random.split(jax.random.key(0), 4), sharding)
    blocks = [Shard(expose(s.array, False)[1], s.offset, s.shape) for s in shards_of(keys)]
    assert [block.box for block in blocks] == [(range(2),), (range(2, 4),)]
    made = jax_array_from(keys, blocks)
    assert made.sharding.is_equivalent_to(sharding, 1)
    assert (made == keys).all()


def test_a_traced_array_is_refused():
    with pytest.raises(TypeError, match="being traced"):
        jax.jit(shards_of)(np.ones(2))
