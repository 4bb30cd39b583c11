"""troupe.join in forked processes. The parent must never use Troupe itself."""

import multiprocessing
import os
import time

import numpy as np
import pytest

import troupe
from troupe import _worlds

FORK = multiprocessing.get_context("fork")


def on_ranks(ranks, function):
    """What each has returned or raised, or None if it has died."""

    def report(rank, pipe):
        try:
            pipe.send(function(rank))
        except BaseException as error:
            pipe.send(error)

    processes, results = {}, []
    for rank in ranks:
        near, far = FORK.Pipe()
        processes[near] = FORK.Process(target=report, args=[rank, far], daemon=True)
        processes[near].start()
        far.close()
    for pipe in processes:
        assert pipe.poll(60)
        try:
            results.append(pipe.recv())
        except EOFError:
            results.append(None)
    for process in processes.values():
        process.join(60)
    return results


@pytest.fixture(params=["one node", "several nodes"])
def nodes(request, monkeypatch):
    monkeypatch.setenv("TROUPE_NODE_SIZE", "0" if request.param == "one node" else "1")


def test_a_name_can_be_joined_again_in_another_order(tmp_path, nodes):
    def take_part(process):
        seen = []
        for turn in range(3):
            comm = troupe.join("a/../b", (process + turn) % 3, 3, tmp_path)
            assert troupe.world("a/../b") is comm
            seen.append(comm.allgather(process).tolist())
            troupe.leave("a/../b")
        with pytest.raises(troupe.Error, match="in no world named"):
            troupe.world("a/../b")
        return seen

    assert on_ranks(range(3), take_part) == [[[0, 1, 2], [2, 0, 1], [1, 2, 0]]] * 3
    assert os.listdir(tmp_path) == []


def test_the_first_world_is_comm_world(tmp_path):
    def take_part(rank):
        troupe.join("default", rank, 2, str(tmp_path))
        alone = troupe.join(f"alone {rank}", 0, 1, tmp_path)
        with pytest.raises(ValueError, match="in a world named 'default' already"):
            troupe.join("default", rank, 2, tmp_path)
        from mpi4py import MPI

        return MPI.COMM_WORLD.allreduce(1), troupe.world().size, alone.size

    assert on_ranks(range(2), take_part) == [(2, 2, 1)] * 2


def test_a_world_of_one_that_came_first_is_blamed(tmp_path):
    def take_part(rank):
        multiprocessing.process._parent_process = None  # So that it passes for a plain script.
        troupe.world()
        troupe.join("default", rank, 1, tmp_path)

    (error,) = on_ranks([0], take_part)
    assert isinstance(error, troupe.Error)
    assert "troupe.world() was called too early" in str(error)


def test_a_join_that_has_timed_out_can_be_repeated(tmp_path):
    has_timed_out = FORK.Event()

    def take_part(rank):
        if rank == 0:
            with pytest.raises(troupe.TimeoutError, match="world 'w': rank 1 did not join"):
                troupe.join("w", 0, 2, tmp_path, timeout=0.05)
            has_timed_out.set()
        assert has_timed_out.wait(30)
        return int(troupe.join("w", rank, 2, tmp_path).allreduce(1))

    assert on_ranks(range(2), take_part) == [2, 2]


def test_a_member_that_dies_while_joining_is_named_and_no_card_is_left(tmp_path):
    def die_on_posting(*arguments, replace=os.replace):
        replace(*arguments)
        os._exit(1)

    def take_part(rank):
        if rank == 1:
            os.replace = die_on_posting
        troupe.join("w", rank, 2, tmp_path)

    lost, _ = on_ranks(range(2), take_part)
    assert (type(lost), lost.rank) == (troupe.PeerLostError, 1)
    assert not any('"card"' in path.read_text() for path in tmp_path.iterdir())


def test_a_member_that_exits_has_not_died(tmp_path, nodes):
    def take_part(rank):
        comm = troupe.join("w", rank, 3, tmp_path)
        if rank == 0:
            return comm.send(np.arange(3), 1)
        time.sleep(0.2)
        return comm.send(7, 1) if rank == 2 else [comm.recv(0).tolist(), int(comm.recv(2))]

    assert on_ranks(range(3), take_part) == [None, [[0, 1, 2], 7], None]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((1, 0, 1, {}), TypeError, "name is 1"),
        (("w", "0", 1, {}), TypeError, "rank is '0'"),
        (("w", 2, 2, {}), ValueError, "rank is 2, but must be from 0 to 1"),
        (("w", 0, 0, {}), ValueError, "size is 0"),
        (("w", 0, 1, None), TypeError, "store is None"),
        (("w", 0, 1, dict), TypeError, "store is <class"),
        (("w", 0, 1, __file__), ValueError, "must be a folder"),
        (("w", 0, 1, "file:///folder"), ValueError, "must be a folder's path"),
        (("w", 0, 1, {}, -1), ValueError, "timeout is -1"),
    ],
)
def test_bad_arguments(arguments, error, text):
    with pytest.raises(error, match=f"troupe.join: .*{text}"):
        troupe.join(*arguments)
    assert not _worlds._has_asked_to_join


def test_leaving_needs_a_world():
    with pytest.raises(ValueError, match="name is 'default', but must be that of a world from"):
        troupe.leave()
