"""The calls that pickle."""

import pickle
import threading

import numpy as np
import pytest

import troupe

needs_two = pytest.mark.skipif(troupe.world().size < 2, reason="needs two ranks")


def load_unless_on(rank):
    if troupe.world().rank == rank:
        raise ImportError("no such model")
    return rank


class UnloadableOn:
    def __init__(self, rank):
        self.rank = rank

    def __reduce__(self):
        return load_unless_on, (self.rank,)


@pytest.mark.parametrize("length", [0, 300_000])
def test_objects_arrive(comm, length):
    def of_rank(rank):
        return {"name": "x" * length * rank, "ranks": {rank}}

    root, own = comm.size - 1, of_rank(comm.rank)
    assert comm.bcast_object(own, root) == of_rank(root)
    assert comm.bcast_object() is None
    assert comm.allgather_object(own) == [of_rank(rank) for rank in range(comm.size)]
    if comm.rank > 0:
        comm.send_object(own, 0, tag=4)
    for source in range(1, comm.size if comm.rank == 0 else 0):
        assert comm.recv_object(source, tag=4) == of_rank(source)


def test_a_failure_of_pickle_is_raised_by_all_and_harms_nothing(comm):
    last = comm.size - 1
    bad = threading.Lock() if comm.rank == last else None
    for call in (lambda x: comm.bcast_object(x, last)), comm.allgather_object:
        with pytest.raises(pickle.PicklingError, match=f"rank {last} cannot pickle its lock"):
            call(bad)
        with pytest.raises(pickle.UnpicklingError, match=r"rank 0 cannot .*no such model"):
            call(UnloadableOn(0))
    if comm.rank == last:
        with pytest.raises(pickle.PicklingError, match="send_object") as caught:
            comm.send_object(bad, 0)
        assert isinstance(caught.value.__cause__, TypeError)
        comm.send_object(UnloadableOn(0), 0)
    if comm.rank == 0:
        with pytest.raises(pickle.PicklingError, match=f"recv_object: rank {last} cannot pickle"):
            comm.recv_object(None)
        with pytest.raises(pickle.UnpicklingError, match=f"the object from rank {last}"):
            comm.recv_object(None)
    assert comm.allreduce(1) == comm.size


def test_messages_of_objects_and_of_arrays_are_told_apart(comm):
    comm.send_object("text", comm.rank)
    with pytest.raises(troupe.MismatchError, match="takes recv_object and not recv") as caught:
        comm.recv(comm.rank)
    assert pickle.loads(caught.value.received) == "text"
    looks_like_one = np.frombuffer(pickle.dumps("text"), np.uint8)
    for x in looks_like_one, [looks_like_one]:
        comm.send(x, comm.rank)
        with pytest.raises(troupe.MismatchError, match="takes recv and not recv_object") as caught:
            comm.recv_object(comm.rank)
        assert np.array_equal(caught.value.received, x)


@needs_two
@pytest.mark.parametrize("name", ["bcast", "allgather"])
def test_collectives_of_objects_and_of_arrays_are_told_apart(comm, name):
    with pytest.raises(troupe.MismatchError, match=f"called {name}_object"):  # noqa: PT012
        getattr(comm, name + "_object" if comm.rank == 1 else name)(b"bytes")
        comm.barrier()
