"""Arrays on a GPU, or on the stand-ins. A sliver of CuPy is made on the driver's API."""

import contextlib
import ctypes
import sys
import types

import numpy as np
import pytest

cuda = ctypes.CDLL("libcuda.so.1")
ctypes.CDLL("libnccl.so.2")
pointer, size = ctypes.c_void_p, ctypes.c_size_t


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def make(name, *arguments):
    made = pointer()
    call(name, ctypes.byref(made), *arguments)
    return made


call("cuInit", 0)
gpu_count = ctypes.c_int()
call("cuDeviceGetCount", ctypes.byref(gpu_count))
sys.modules["cupy"] = cupy = types.ModuleType("cupy")

import troupe  # noqa: E402

context = make("cuDevicePrimaryCtxRetain", troupe.world().rank % gpu_count.value)
call("cuCtxSetCurrent", context)
own_stream = make("cuStreamCreate", 1)  # Nothing waits for it unasked.


class DeviceArray:
    device = contextlib.nullcontext()

    def __init__(self, shape, dtype):
        call("cuCtxSetCurrent", context)
        self.host = np.empty(shape, dtype)
        self.address = make("cuMemAlloc_v2", size(max(self.host.nbytes, 1)))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        event = make("cuEventCreate", 2)
        call("cuEventRecord", event, own_stream)
        call("cuStreamWaitEvent", pointer(stream), event, 0)
        capsule = self.host.__dlpack__()
        find = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)
        tensor = find(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        pointer.from_address(tensor).value = self.address.value
        ctypes.c_int.from_address(tensor + 8).value = 2
        return capsule

    def get(self):
        call("cuMemcpy", pointer(self.host.ctypes.data), self.address, size(self.host.nbytes))
        return self.host


cupy.ndarray = cupy.empty = DeviceArray
cupy.is_available = lambda: True
cupy.cuda = types.SimpleNamespace(Device=contextlib.nullcontext)
cupy.cuda.runtime = types.SimpleNamespace(getDevice=lambda: 0)


def late(values):
    """An array whose values a busy stream has yet to write."""
    source, target = (
        DeviceArray(values.shape, values.dtype),
        DeviceArray(values.shape, values.dtype),
    )
    call("cuMemcpy", source.address, pointer(values.ctypes.data), size(values.nbytes))
    call("cuLaunchHostFunc", own_stream, ctypes.CDLL(None).usleep, pointer(20_000))
    call("cuMemcpyAsync", target.address, source.address, size(values.nbytes), own_stream)
    return target


@pytest.mark.parametrize("count", [3, 100_000])
def test_every_call_waits_for_the_stream(comm, count):
    def of_rank(rank):
        return np.arange(comm.size * count, dtype=np.float32).reshape(comm.size, count) + rank

    rank, everyone = comm.rank, np.stack([of_rank(rank) for rank in range(comm.size)])

    def exchange(x):
        request = comm.irecv((rank - 1) % comm.size)
        comm.send(x, (rank + 1) % comm.size)
        return request.wait()

    for function, expected in [
        (comm.allreduce, everyone.sum(0)),
        (lambda x: comm.iallreduce(x, out=x).wait(), everyone.sum(0)),
        (comm.reduce, None if rank else everyone.sum(0)),
        (comm.reduce_scatter, everyone.sum(0)[rank]),
        (comm.bcast, everyone[0]),
        (comm.scatter, everyone[0, rank]),
        (comm.gather, None if rank else everyone),
        (comm.allgather, everyone),
        (comm.alltoall, everyone[:, rank]),
        (exchange, everyone[rank - 1]),
    ]:
        found = function(late(of_rank(rank)))
        assert found is None if expected is None else np.array_equal(found.get(), expected)


def test_host_and_device_arrays_mix(comm):
    x = np.ones(100_000)
    total = comm.allreduce(late(x) if comm.rank else x)
    assert ((total.get() if comm.rank else total) == comm.size).all()


@pytest.mark.parametrize("count", [3, 100_000])
def test_trees_and_means(comm, count):
    values = np.arange(count, dtype=np.float32)

    def tree():
        return {"a": late(values + comm.rank), "host": values, "b": late(-values)}

    def check(found, shift, factor=1):
        assert np.array_equal(found["a"].get(), factor * (values + shift))
        assert np.array_equal(found["host"], factor * values)
        assert np.array_equal(found["b"].get(), factor * -values)

    middle, x = (comm.size - 1) / 2, tree()
    check(comm.allreduce(tree()), middle, comm.size)
    check(comm.allreduce(x, "mean", out=x), middle)
    check(comm.bcast(None if comm.rank else tree()), 0)
    left = (comm.rank - 1) % comm.size
    check(comm.sendrecv(tree(), (comm.rank + 1) % comm.size, left), left)


def test_unequal_arrays_never_reach_nccl(comm):
    with pytest.raises(troupe.MismatchError, match=r"\(100001,\).*\(100000,\)"):
        comm.allreduce(late(np.ones(100_000 + min(comm.rank, 1))))


@pytest.mark.parametrize("scale", [1, 100_000])
def test_ragged_parts(comm, scale):
    def part(source, dest):
        return np.arange((source + dest) * scale, dtype=np.float32) + source

    ranks = range(comm.size)
    found = comm.ialltoall([late(part(comm.rank, dest)) for dest in ranks]).wait()
    assert all(np.array_equal(found[rank].get(), part(rank, comm.rank)) for rank in ranks)
    whole = comm.allgather(late(part(comm.rank, 1)), concat=True)
    assert np.array_equal(whole.get(), np.concatenate([part(rank, 1) for rank in ranks]))
