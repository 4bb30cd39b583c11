"""Three processes connect pair by pair in one partial world, and one disconnects a stalled peer."""

import multiprocessing
import os
import signal
import time
import weakref

import numpy as np

import troupe
from troupe._worlds import Membership

WORLD_SIZE = 1000
HUB, STALLED, BYSTANDER = 7, 500, 999
LARGE = 8_000_000


class Member:
    def __init__(self, rank):
        self.rank = rank
        self.world = Membership("partial", is_private=True)
        self.pairs = {}

    def card(self):
        return self.world.card

    def connect(self, other, cards):
        self.pairs[other] = self.world.connect(WORLD_SIZE, cards, 0, "a pair")
        return self.pairs[other] is not None

    def swap(self, other):
        pair = self.pairs[other]
        sending = pair.isend(np.full(100_000, self.rank), 1 - pair.rank)
        assert (pair.recv(1 - pair.rank, timeout=20) == other).all()
        sending.wait(20)

    def give_up_on(self, other):
        pair, x = self.pairs[other], np.ones(LARGE)
        descriptor_count, array = len(os.listdir("/proc/self/fd")), weakref.ref(x)
        sending = pair.isend(x, 1 - pair.rank)
        assert not sending.done()
        self.world.disconnect(other, "it has stalled")
        assert "it has stalled" in error_of(sending.wait)
        del x, sending
        await_truth(lambda: array() is None)
        await_truth(lambda: len(os.listdir("/proc/self/fd")) < descriptor_count)

    def hear_from(self, other):
        pair = self.pairs[other]
        return error_of(lambda timeout: pair.recv(1 - pair.rank, tag=1, timeout=timeout))


def error_of(wait):
    try:
        wait(20)
    except troupe.Error as error:
        return str(error)
    return "no error"


def await_truth(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def serve(rank, controller):
    member = Member(rank)
    while True:
        method, *arguments = controller.recv()
        controller.send(getattr(member, method)(*arguments))


def main():
    pipes, processes = {}, {}
    for rank in HUB, STALLED, BYSTANDER:
        pipes[rank], far = multiprocessing.Pipe()
        context = multiprocessing.get_context("fork")
        processes[rank] = context.Process(target=serve, args=[rank, far], daemon=True)
        processes[rank].start()
        far.close()

    def ask(rank, *call):
        pipes[rank].send(call)
        return pipes[rank].recv()

    def ask_both(one, other, method, *arguments):
        pipes[one].send((method, other, *arguments))
        return ask(other, method, one, *arguments), pipes[one].recv()

    for pair in (HUB, STALLED), (HUB, BYSTANDER), (STALLED, BYSTANDER):
        while not all(ask_both(*pair, "connect", {rank: ask(rank, "card") for rank in pair})):
            continue
        ask_both(*pair, "swap")

    os.kill(processes[STALLED].pid, signal.SIGSTOP)
    try:
        ask(HUB, "give_up_on", STALLED)
        ask_both(HUB, BYSTANDER, "swap")
    finally:
        os.kill(processes[STALLED].pid, signal.SIGCONT)
    print(ask(STALLED, "hear_from", HUB))
    ask_both(STALLED, BYSTANDER, "swap")

    processes[STALLED].kill()
    print(ask(BYSTANDER, "hear_from", STALLED))
    ask_both(HUB, BYSTANDER, "swap")


if __name__ == "__main__":
    main()
