"""Named by hand, with -k for the framework, as each takes seconds to import."""

import importlib
import os

import ml_dtypes
import numpy as np
import pytest

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

DTYPES = ["float32", "float16", "bfloat16", "int32", "bool", "complex64"]


class Framework:
    def __init__(self, name):
        self.name, self.module = name, importlib.import_module(name)

    def make(self, values, dtype):
        if self.name == "torch":
            return self.module.tensor(np.asarray(values)).to(getattr(self.module, dtype))
        values = np.asarray(values).astype(getattr(ml_dtypes, dtype, dtype))
        return (self.module.numpy.asarray if self.name == "jax" else self.module.constant)(values)

    def assert_same(self, found, expected):
        assert (type(found), found.dtype) == (type(expected), expected.dtype)
        assert tuple(found.shape) == tuple(expected.shape)
        as_list = (
            (lambda x: x.numpy().tolist()) if self.name == "tensorflow" else (lambda x: x.tolist())
        )
        assert as_list(found) == as_list(expected)


@pytest.fixture(params=["torch", "jax", "tensorflow"])
def framework(request):
    return Framework(request.param)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 50)])
def test_results_are_of_the_callers_kind(comm, framework, dtype, shape):
    x = framework.make(np.ones(shape), dtype)
    framework.assert_same(comm.allreduce(x), framework.make(np.full(shape, comm.size), dtype))
    framework.assert_same(comm.allgather(x), framework.make(np.ones((comm.size, *shape)), dtype))
    framework.assert_same(comm.bcast(x if comm.rank == 0 else None), x)
    request = comm.irecv((comm.rank - 1) % comm.size)
    comm.send(x, (comm.rank + 1) % comm.size)
    framework.assert_same(request.wait(), x)


def test_a_tree_may_mix_kinds(comm, framework):
    def tree(factor):
        made = {dtype: framework.make(np.full((3, 50), factor), dtype) for dtype in DTYPES}
        return made | {"scalar": framework.make(factor, "float32"), "numpy": np.full(2, factor)}

    for found, expected in [
        (comm.allreduce(tree(1)), tree(comm.size)),
        (comm.bcast(None if comm.rank else tree(1)), tree(1)),
    ]:
        assert found.pop("numpy").tolist() == expected.pop("numpy").tolist()
        for name in expected:
            framework.assert_same(found[name], expected[name])


def test_ranks_may_use_different_frameworks(comm, framework):
    x = framework.make([1, 2], "float32") if comm.rank else np.float32([1, 2])
    for found, factor in (comm.allreduce(x), comm.size), (comm.bcast(x), 1):
        assert type(found) is type(x)
        assert np.asarray(found).tolist() == [factor, 2 * factor]


@pytest.mark.parametrize("framework", ["jax", "tensorflow"], indirect=True)
def test_an_immutable_out_is_refused(comm, framework):
    x = framework.make([1], "float32")
    with pytest.raises(TypeError, match=r"allreduce: out is of type .* immutable"):
        comm.allreduce(x, out=x)


@pytest.mark.parametrize("framework", ["jax", "tensorflow"], indirect=True)
def test_a_fresh_array_for_a_gpu_shares_its_memory_with_no_other(framework):
    from troupe import _arrays

    device = framework.make([1], "float32").device
    made = [
        _arrays._allocate_immutable(_arrays.Kind[framework.name], "float32", [64], device)
        for _ in "ab"
    ]
    assert len({np.from_dlpack(each).ctypes.data for each in made}) == 2


def test_torch_views_and_gradients(comm):
    import torch

    x = torch.arange(6.0, requires_grad=True).reshape(2, 3)
    out = torch.zeros(2, 3)
    comm.allreduce(x.T, out=out.T)
    assert torch.equal(out, x.detach() * comm.size)
    assert comm.allreduce(torch.tensor([1j]).conj()).item() == -1j * comm.size
    with pytest.raises(TypeError, match="sparse"):
        comm.allreduce(out.to_sparse())


def test_torch_state_dicts(comm):
    import torch

    def model(seed):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(40, 40), torch.nn.BatchNorm1d(40), torch.nn.Linear(40, 40)
        layers[2].weight = layers[0].weight
        return torch.nn.Sequential(*layers)

    own, loaded = model(comm.rank), model(9)
    loaded.load_state_dict(comm.bcast(own.state_dict()))
    comm.bcast(out=own.state_dict())
    mean = comm.allreduce(dict(own.named_parameters()), "mean")
    for found in own.state_dict(), loaded.state_dict(), mean:
        assert all(torch.equal(x, model(0).state_dict()[name]) for name, x in found.items())


def every_move(comm, x):
    """Of an array that all ranks have."""
    request = comm.irecv((comm.rank - 1) % comm.size)
    comm.send(x, (comm.rank + 1) % comm.size)
    tree = comm.bcast(None if comm.rank else {"x": x})
    return request.wait(), tree["x"], comm.allgather(x, concat=True)


def test_every_dtype_of_torch_moves(comm):
    import torch

    dtypes = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    for dtype in sorted(dtypes, key=str):
        if str(dtype).startswith("torch.q"):  # A quantized tensor is more than its items.
            continue
        for count in 32, 40_000:
            bits = (torch.arange(count) % (2 if dtype == torch.bool else 251)).to(torch.uint8)
            for found in every_move(comm, bits.view(dtype)):
                assert found.dtype == dtype
                assert torch.equal(found.view(torch.uint8)[-count:], bits)
    x = torch.arange(4, dtype=torch.uint8).view(torch.bits4x2)
    as_numpy = comm.bcast(np.ones(1) if comm.rank else x)
    assert comm.bcast(as_numpy if comm.rank else None, root=1).dtype.names == ("bits4x2",)
    comm.bcast(as_numpy, root=1, out=x)
    with pytest.raises(TypeError, match='"sum" does not apply to bits4x2'):
        comm.allreduce(x)


def test_every_dtype_of_jax_moves(comm):
    import jax

    scalar_types = [each for each in vars(jax.numpy).values() if type(each) is type(jax.numpy.int8)]
    with jax.enable_x64():
        for dtype in sorted(set(map(np.dtype, scalar_types)), key=str):
            x = np.array([1, 0, 1]).astype(dtype)
            if not dtype.name.startswith("float6_"):  # JAX names these, but cannot hold them.
                x = jax.device_put(x)
            for found in every_move(comm, x):
                assert (type(found), found.dtype) == (type(x), dtype)
                assert np.asarray(found)[-3:].tobytes() == np.asarray(x).tobytes()
    with pytest.raises(TypeError, match='"max" does not apply to int4'):
        comm.allreduce(jax.device_put(np.ones(2, ml_dtypes.int4)), "max")


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_jax_random_keys_move(comm, generator):
    import jax

    key = jax.random.key(7, impl=generator)
    for found in comm.bcast(None if comm.rank else key), comm.scatter(comm.allgather(key)):
        assert (found.dtype, found.shape) == (key.dtype, ())
        assert np.array_equal(jax.random.key_data(found), jax.random.key_data(key))


def test_a_jax_result_is_where_its_input_is(comm):
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    def sharded(*spec):
        return NamedSharding(Mesh(np.array(jax.devices()), ["d"]), PartitionSpec(*spec))

    values = np.ones((2, 4), np.float32)
    tree = {
        "rows": jax.device_put(values, sharded("d")),
        "columns": jax.device_put(values, sharded(None, "d")),
        "second": jax.device_put(values, jax.devices()[1]),
        "anywhere": jax.device_put(values),
    }
    for call in (
        comm.allreduce,
        comm.bcast,
        comm.alltoall,
        lambda x: comm.sendrecv(x, *[comm.rank] * 2),
    ):
        together = call(tree)
        for name, x in tree.items():
            for found in together[name], call(x):
                assert (found.sharding, found.committed) == (x.sharding, x.committed)
    stacked, part = comm.allgather(tree), comm.reduce_scatter(tree)
    assert stacked["rows"].sharding.is_equivalent_to(sharded(None, "d"), 3)
    assert part["columns"].sharding.is_equivalent_to(sharded("d"), 1)
    assert part["rows"].sharding.is_equivalent_to(sharded(), 1)
    assert part["second"].devices() == {jax.devices()[1]}
    odd = comm.allgather(tree["rows"] if comm.rank else values[:1], concat=True)
    assert comm.rank == 0 or odd.sharding.is_equivalent_to(sharded(), 2)


def test_jax_keeps_64_bits_from_another_rank(comm):
    import jax

    x = jax.numpy.zeros(1) if comm.rank else np.array([2**40 + 1])
    assert comm.bcast(x).tolist() == [2**40 + 1]


def freed(x):
    x.untyped_storage().resize_(0)
    return x


def test_torch_tensors_without_data_are_refused(comm):
    import torch
    from torch._subclasses import FakeTensorMode

    def refuse(x):
        for call in (
            lambda: comm.allreduce(x),
            lambda: comm.send(x, comm.rank),
            lambda: comm.recv(comm.rank, out=x),
        ):
            with pytest.raises(TypeError, match=r"no data of its own|dense|resized"):
                call()
        return x.sum() if x.requires_grad else x

    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    shrunk = torch.ones(4, 4)[:, 3]
    shrunk.untyped_storage().resize_(60)
    for x in [
        torch.ones(3, device="meta"),
        FakeTensorMode().from_tensor(torch.ones(3)),
        torch.Tensor._make_wrapper_subclass(Wrapper, (3,), strides=(1,), storage_offset=5),
        torch._efficientzerotensor(3),
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged),
        torch.eye(2).to_sparse_csr(),
        freed(torch.ones(64)),
        freed(torch.ones(64)[8:]),
        shrunk,
    ]:
        refuse(x)
    for transform in (torch.vmap, torch.func.grad, torch.func.functionalize):
        transform(refuse)(torch.ones(2, 3))
    with pytest.raises(TypeError, match="share memory"):
        comm.allreduce(torch.ones(3), out=torch.ones(1).expand(3))
    assert comm.allreduce(torch.tensor([2j]).conj().imag).item() == -2 * comm.size


def test_jax_tracers_are_refused(comm):
    import jax

    with pytest.raises(TypeError, match="being traced"):
        jax.jit(lambda x: comm.allreduce(x))(jax.numpy.ones(2))


def test_torch_null_data_behind_plain_dlpack_is_refused(comm):
    import torch

    class Foreign:
        def __dlpack__(self, **_options):
            return torch.utils.dlpack.to_dlpack(freed(torch.ones(64)))

    with pytest.raises(TypeError, match="has no memory"):
        comm.allreduce(Foreign())


def test_a_dtype_that_the_framework_lacks_arrives_as_numpys(comm, framework):
    x = np.arange(3, dtype=np.longdouble)
    own = x if comm.rank == 0 else framework.make([0], "float32")
    for result in comm.bcast(own), comm.bcast([own])[0]:
        assert (result.dtype, result.tolist()) == (x.dtype, [0, 1, 2])
