"""Named by hand, with -k for the framework, as each takes seconds to import."""

import importlib

import ml_dtypes
import numpy as np
import pytest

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
