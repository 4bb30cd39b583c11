"""Time-outs, interruptions, mismatches, and what goes on while nobody waits."""

import asyncio
import gc
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import troupe

pytestmark = pytest.mark.skipif(troupe.world().size < 2, reason="needs two ranks")
LARGE = 1 << 20


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
    return True


def fails_now_or_next(comm, call, error, text):
    with pytest.raises(error, match=text):  # noqa: PT012
        call()
        comm.barrier()
    with pytest.raises(error, match=text):
        comm.send(1, 0)


@pytest.mark.parametrize("name", ["allreduce", "reduce", "allgather", "gather", "alltoall"])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (((60, 2), "float32"), ((120,), "float32")),
        (((60,), "float32"), ((60,), "int32")),
        (((60,), "float32"), ((600_000,), "float32")),
        (((600_000,), "int8"), ((0,), "int8")),
    ],
)
def test_unequal_arrays_are_shown_on_every_rank(comm, name, usual, odd):
    x = np.ones(*(odd if comm.rank == comm.size - 1 else usual))
    words = [
        f"{dtype} array of shape {shape}".replace("(", r"\(").replace(")", r"\)")
        for shape, dtype in (usual, odd)
    ]
    text = f"{name} on .*collective 2: rank {comm.size - 1} passed a {words[1]}.* a {words[0]}"
    fails_now_or_next(
        comm, lambda: (comm.barrier(), getattr(comm, name)(x)), troupe.MismatchError, text
    )


@pytest.mark.parametrize("name", ["alltoall", "reduce_scatter"])
def test_a_shape_that_suits_only_some_ranks_is_a_mismatch(comm, name):
    with pytest.raises(troupe.MismatchError, match=rf"\({comm.size + 1},\)"):
        getattr(comm, name)(np.ones(comm.size + (comm.rank == 1)))


def test_ctrl_c_while_making_an_array_is_not_swallowed(comm, monkeypatch):
    def interrupt(*_arguments):
        monkeypatch.undo()
        raise KeyboardInterrupt

    if comm.rank == 0:
        comm.send(1, 0)
        monkeypatch.setattr("troupe._arrays.allocate", interrupt)
        with pytest.raises(KeyboardInterrupt):
            comm.recv(0)


def test_an_out_that_does_not_fit_holds_up_no_sender(comm):
    request = comm.irecv(1, out=np.ones(3)) if comm.rank == 0 else None
    if comm.rank == 1:
        comm.send(np.ones(LARGE), 0)
    comm.barrier()
    assert not request or eventually(request.done)
    assert eventually(comm.irecv(0, 5, timeout=0.01).done)


def test_no_rank_gets_a_wrong_sum(comm):
    with pytest.raises(troupe.MismatchError, match=r'op="sum".*op="max"'):
        comm.allreduce(1, "sum" if comm.rank else "max")


def test_ranks_that_never_meet_find_out(comm):
    with pytest.raises(troupe.MismatchError, match=r"passed root \d but .* passed root \d"):
        comm.bcast(root=(comm.rank + 1) % comm.size)


def test_ranks_that_all_take_themselves_for_the_root_find_out(comm):
    def broadcast_and_wait():
        comm.bcast(1, root=comm.rank)
        comm.recv(None, timeout=20)

    with pytest.raises(troupe.MismatchError, match=r"passed root \d but"):
        broadcast_and_wait()


def test_the_world_is_its_latest_shrink():
    first = troupe.world()
    first.split(0).shrink()
    assert troupe.world() is first
    for _ in range(2):
        left = first.shrink()
        assert troupe.world() is left


def test_shrinking_mends_a_communicator_that_has_failed(comm):
    with pytest.raises(troupe.MismatchError):
        comm.allreduce(np.ones(1 + comm.rank))
    assert comm.shrink().allreduce(1) == comm.size


def test_an_out_that_does_not_fit_a_broadcast(comm):
    out = np.ones(2 if comm.rank == 1 else 3)
    text = r"on rank 1, out is .*\(2,\), but the root, rank 0, gives .*\(3,\)"
    fails_now_or_next(comm, lambda: comm.bcast(out, out=out), troupe.MismatchError, text)


@pytest.mark.parametrize("count", [2, LARGE])
def test_a_message_that_does_not_fit_is_not_lost(comm, count):
    if comm.rank == 1:
        comm.send(np.arange(count), 0)
    if comm.rank == 0:
        with pytest.raises(
            troupe.MismatchError, match=rf"rank 1 sent .*\({count},\).*\(3,\)"
        ) as caught:
            comm.recv(1, out=np.ones(3))
        assert caught.value.received[-1] == count - 1
    comm.barrier()


@pytest.mark.parametrize("count", [1, LARGE])
def test_a_time_out_fails_the_communicator_for_all(comm, count):
    text = r"rank \d timed out after 0\.\d+ s in allreduce while waiting for rank"
    if comm.rank != 1:
        with pytest.raises(TimeoutError, match=text):
            comm.allreduce(np.ones(count), timeout=0.2)
    troupe.world().barrier()
    fails_now_or_next(comm, lambda: None, troupe.TimeoutError, text)


def test_a_receive_that_times_out_takes_nothing(comm):
    if comm.rank == 0:
        with pytest.raises(TimeoutError, match="no message taken"):
            comm.recv(1, timeout=0.05)
        comm.irecv(1)  # Dropped, and so called off.
        request = comm.irecv(1)
        with pytest.raises(TimeoutError, match="goes on"):
            request.wait(0)
    comm.barrier()
    if comm.rank == 1:
        comm.send(7, 0)
    assert comm.rank != 0 or request.wait() == 7


def test_a_buffer_is_held_until_its_transfer_has_stopped(comm):
    if comm.rank == 0:
        x = np.arange(LARGE)
        alive = weakref.ref(x)
        with pytest.raises(TimeoutError, match="stays queued"):
            comm.send(x, 1, timeout=0.05)
        del x
        gc.collect()
        assert alive() is not None
    comm.barrier()
    assert comm.rank != 1 or comm.recv(0)[-1] == LARGE - 1
    assert comm.rank != 0 or eventually(lambda: alive() is None)


def test_ctrl_c_ends_a_wait(comm):
    if comm.rank == 0:
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            comm.barrier()
        signal.signal(signal.SIGALRM, before)
    else:
        with pytest.raises(troupe.Error, match="rank 0 was interrupted in barrier"):
            comm.recv(0)


def test_requests_advance_while_python_computes(comm):
    out = np.zeros(LARGE)
    request = comm.iallreduce(np.ones(LARGE), out=out)
    assert eventually(lambda: (out == comm.size).all())
    request.wait()
    # Even one that has to make its own array: the send cannot end before it has.
    request = comm.irecv(1) if comm.rank == 0 else None
    if comm.rank == 1:
        comm.send(out, 0)
    comm.barrier()
    assert not request or len(request.wait()) == LARGE


def test_calls_release_the_gil(comm):
    def converse(tag):
        for turn in range(50):
            sending = comm.isend(np.full(10_000, turn), (comm.rank + 1) % comm.size, tag)
            heard.append(comm.recv((comm.rank - 1) % comm.size, tag)[-1] == turn)
            sending.wait()

    heard = []
    threads = [threading.Thread(target=converse, args=[tag]) for tag in range(3)]
    waiter = threading.Thread(target=comm.recv, args=[comm.rank, 9])
    for thread in [waiter, *threads]:
        thread.start()
    comm.send(0, comm.rank, 9)
    for thread in [waiter, *threads]:
        thread.join()
    assert heard == [True] * 150


def test_requests_can_be_awaited(comm):
    async def main():
        with pytest.raises(TimeoutError):
            await comm.irecv(0, timeout=0.01)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(comm.irecv(0), 0.01)
        await comm.ibarrier()

        async def send_late():  # It can run only if awaiting leaves the loop free.
            await asyncio.sleep(0.01)
            await comm.isend(np.arange(LARGE), comm.rank)

        arrived, _, total = await asyncio.gather(
            comm.irecv(comm.rank), send_late(), comm.iallreduce(np.ones(LARGE))
        )
        return arrived[-1], total[-1]

    assert asyncio.run(main()) == (LARGE - 1, comm.size)
