"""Usage: reforms.py SCENARIO [COUNT]

Reforms a world of forked processes, in the steps that `World.reform` takes with actors. A process
starts in milliseconds, where an actor takes a second.
"""

import gc
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import troupe
from troupe._worlds import Membership

TIME_TO_ANSWER = 60
LARGE = 50_001


class Server:
    """What runs in a member."""

    def __init__(self):
        self.current = self.next = None
        self.inherited = len(os.listdir("/proc/self/fd"))

    def begin(self):
        self.next = Membership("default", predecessor=self.current)
        return self.next.card

    def prepare(self, cards):
        if not self.next.prepare(cards):
            return self.next.card
        return self.next.make_connections()

    def commit(self):
        self.next.commit()
        self.current, self.next = self.next, None

    def undo(self):
        self.next.leave(0)
        self.next = None

    def abandon(self):
        self.current.abandon("left out")
        self.current = None

    def close(self):
        self.current.leave(10)
        self.current = None

    def identify(self, count=1):
        """The members' process ids, or None if one is lost."""
        comm = troupe.world()
        try:
            ids = comm.allgather(np.array(os.getpid()))
            assert (ids == comm.alltoall(np.full((comm.size, count), os.getpid())).T).all()
            assert (comm.allreduce(np.full(count, os.getpid())) == ids.sum()).all()
        except troupe.PeerLostError:
            return None
        return ids.tolist()

    def count_with_mpi(self):
        """What an allreduce of ones gives on MPI_COMM_WORLD, and on the world's own."""
        from mpi4py import MPI

        try:
            count = MPI.COMM_WORLD.allreduce(1)
        except MPI.Exception as error:
            count = str(error)
            if "mpi4py()" in count:  # The members would disagree about its ranks.
                with pytest.raises(MPI.Exception, match="mpi4py"):
                    MPI.COMM_WORLD.Get_rank()
        assert MPI.COMM_SELF.sendrecv(7, 0) == 7
        return count, troupe.world().mpi4py().allreduce(1)

    def start_mpi(self):
        from mpi4py import MPI

        return MPI.COMM_WORLD.size

    def expect_mpi_error(self, words):
        from mpi4py import MPI

        with pytest.raises(MPI.Exception, match=words):
            MPI.COMM_WORLD.allreduce(1)

    def holdings(self):
        """Descriptors, mapped rings, and threads."""
        rings = Path("/proc/self/maps").read_text().count("troupe-ring")
        descriptors = len(os.listdir("/proc/self/fd")) - self.inherited
        # A call that fails early starts this thread, which lasts and has one descriptor.
        lasting = any(thread.name == "troupe-completion" for thread in threading.enumerate())
        return descriptors - lasting, rings, len(os.listdir("/proc/self/task")) - lasting

    def heap_bytes(self):
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGESIZE")


def serve(controller):
    server = Server()
    while True:
        method, arguments = controller.recv()
        controller.send(getattr(server, method)(*arguments))


class Member:
    def __init__(self):
        self.pipe, far = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        self.process = context.Process(target=serve, args=[far], daemon=True)
        self.process.start()
        far.close()
        self.is_dead = False

    def answer(self):
        assert self.pipe.poll(TIME_TO_ANSWER), "a member hangs"
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            assert self.process.exitcode == -signal.SIGKILL
            self.is_dead = True


def ask(members, method, *arguments):
    for member in members:
        try:
            member.pipe.send((method, arguments))
        except ConnectionError:
            continue  # Its answer will show that.
    return [member.answer() for member in members]


def hire(count):
    return [Member() for _ in range(count)]


def ids_of(members):
    return [member.process.pid for member in members]


def reform(old, new, before_step=lambda: None):
    """Returns the world's members, who are the old ones if a death has stopped it."""
    before_step()
    cards = ask(new, "begin")
    while any(cards) and not any(member.is_dead for member in new):
        before_step()
        cards = ask(new, "prepare", cards)
    if any(member.is_dead for member in new):
        ask(new, "undo")
        return old
    before_step()
    ask(new, "commit")
    ask([member for member in old if member not in new], "abandon")
    return new


def kill(count):
    """Each round kills a survivor, a newcomer or a leaver in one step of a reform."""
    chance = random.Random(1)
    pool = hire(6)
    members = reform([], pool)
    ask(members, "identify", LARGE)  # This opens the shared heap, which lasts.
    ask(members, "close")
    at_rest = np.max(ask(pool, "holdings"), axis=0)
    members = reform([], pool[:4])
    for _ in range(int(count)):
        wanted = chance.sample(pool, chance.randint(1, len(pool)))
        victim = chance.choice([each for each in pool if each in members + wanted])
        killer = threading.Timer(chance.choice([0, 0.003]) * chance.random(), victim.process.kill)
        steps = [lambda: None] * chance.randrange(3) + [killer.start]
        members = reform(members, wanted, lambda steps=steps: steps and steps.pop(0)())
        killer.join()
        victim.process.join()

        survivors = [member for member in members if member is not victim]
        due = None if victim in members else ids_of(members)
        assert ask(survivors, "identify") == [due] * len(survivors)
        pool[pool.index(victim)] = replacement = Member()
        members = reform(members, [replacement if each is victim else each for each in wanted])
        size = chance.choice([1, 3000, LARGE])
        assert ask(members, "identify", size) == [ids_of(members)] * len(members)
    ask(members, "close")
    assert np.less_equal(holdings := ask(pool, "holdings"), at_rest).all(), (holdings, at_rest)
    print(count, "kills")


def repeat():
    """A thousand reforms, with MPI in use, leave each member holding no more than before."""
    pool, members = hire(4), []
    for turn in range(1200):
        members = reform(members, (pool * 2)[turn % 4 :][:3])
        assert [own for _, own in ask(members, "count_with_mpi")] == [3] * 3
        if turn == 199:
            early, early_bytes = ask(pool, "holdings"), ask(pool, "heap_bytes")
    deadline = time.monotonic() + TIME_TO_ANSWER
    while np.greater(late := ask(pool, "holdings"), early).any():  # The leaver is still hanging up.
        assert time.monotonic() < deadline, (early, late)
        time.sleep(0.05)
    # A process keeps 200 bytes for each peer that it has known, and one that returns is new.
    growth = np.subtract(ask(pool, "heap_bytes"), early_bytes)
    assert (growth < 1 << 20).all(), growth


def comm_world():
    def assert_refused(members, survivor_count, words):
        answers = ask(members, "count_with_mpi")
        assert [own for _, own in answers] == [len(members)] * len(members)
        assert all(words in str(count) for count, _ in answers[:survivor_count]), answers
        assert all("cannot be MPI_COMM_WORLD" in count for count, _ in answers[survivor_count:])

    # Until MPI is initialised it follows the world, through a reform or a close.
    members = reform([], hire(2))
    members = reform(members, members + hire(1))
    ask(members, "close")
    members = reform([], hire(1) + members[1:])
    members = reform(members, members[:0:-1] + hire(1))
    assert ask(members, "count_with_mpi") == [(3, 3)] * 3

    # It outlasts a close, so only the newcomer has none.
    ask(members, "close")
    members = reform([], members + hire(1))
    assert_refused(members, 3, "3")
    members[0].process.kill()
    ask(members[1:], "close")
    members = reform([], members[1:3] + hire(1))
    assert_refused(members, 2, "has died")

    # It does not outlast a reform, after which it would wait for those that are left out.
    members = reform([], hire(2))
    ask(members[:1], "start_mpi")
    members = reform(members, members + hire(1))
    assert_refused(members, 1, "has been reformed")


def stale_card():
    """A survivor initialises MPI after its card has said that it has not."""
    old = reform([], hire(1))
    steps = [lambda: None, lambda: ask(old, "start_mpi"), lambda: None]
    members = reform(old, old + hire(1), lambda: steps.pop(0)())
    ask(members[1:], "expect_mpi_error", "rank 0 initialised MPI while this world was forming")
    assert ask(members, "identify") == [ids_of(members)] * 2
    assert [own for _, own in ask(reform(members, members), "count_with_mpi")] == [2, 2]


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
