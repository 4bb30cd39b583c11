"""Each framework's arrays on its GPU, or on the CPU if it has none. Name a framework with -k."""

import functools
import importlib
import os

import numpy as np
import pytest

import troupe


def torch_maker(torch):
    count = torch.cuda.device_count()
    device = torch.device("cuda", troupe.world().rank % count) if count else "cpu"
    if count:
        torch.cuda.set_device(device)
    return functools.partial(torch.tensor, device=device), count > 0


def jax_maker(jax):
    device = jax.local_devices()[troupe.world().rank % jax.local_device_count()]
    return functools.partial(jax.device_put, device=device), device.platform == "gpu"


def cupy_maker(cupy):
    cupy.cuda.Device(troupe.world().rank % cupy.cuda.runtime.getDeviceCount()).use()
    return cupy.asarray, True


@pytest.fixture(params=["torch", "jax", "cupy"])
def make(request):
    makers = {"torch": torch_maker, "jax": jax_maker, "cupy": cupy_maker}
    maker, is_on_gpu = makers[request.param](importlib.import_module(request.param))
    assert is_on_gpu or "TEST_NEEDS_GPU" not in os.environ, f"{request.param} sees no GPU"
    return maker


@pytest.mark.parametrize("count", [3, 100_000])
def test_results_are_right_and_where_the_input_is(comm, make, count):
    def of_rank(rank):
        return np.arange(comm.size * count, dtype=np.float32).reshape(comm.size, count) + rank

    rank, everyone = comm.rank, np.stack([of_rank(rank) for rank in range(comm.size)])
    for function, expected in [
        (comm.allreduce, everyone.sum(0)),
        (lambda x: comm.iallreduce(x).wait(), everyone.sum(0)),
        (comm.reduce_scatter, everyone.sum(0)[rank]),
        (comm.bcast, everyone[0]),
        (comm.allgather, everyone),
        (comm.alltoall, everyone[:, rank]),
    ]:
        x = make(of_rank(rank) - 50)
        for _ in range(50):  # Kernels that may still be queued when the call is made.
            x = x + 1
        found = function(x)
        assert (type(found), found.device) == (type(x), x.device)
        assert bool((found == make(expected)).all())


@pytest.mark.parametrize("count", [3, 100_000])
def test_a_message_arrives_as_its_senders_kind(comm, make, count):
    x = make(np.full(count, comm.rank, np.float32))
    request = comm.irecv((comm.rank - 1) % comm.size)
    comm.send(x, (comm.rank + 1) % comm.size)
    found = request.wait()
    assert type(found) is type(x)
    assert found.tolist() == [(comm.rank - 1) % comm.size] * count
