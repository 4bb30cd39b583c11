"""Usage: kill_members.py ROUNDS

Forms a world, kills a random member at a random moment, replaces it, and does so again. The others
must all name it and live on. Prints the longest that one took to notice.
"""

import multiprocessing
import os
import random
import signal
import sys
import time

import numpy as np

import troupe
from troupe._worlds import Membership

SIZE = 6  # The least with members whose failure detectors are not neighbours.


def serve(controller):
    while count := controller.recv():
        membership = Membership("default")
        controller.send(membership.card)
        while not membership.join(controller.recv()):
            controller.send(membership.card)
        membership.make_connections()
        controller.send(None)
        comm, x = troupe.world(), np.ones((SIZE, count))
        try:
            while True:
                assert (comm.allreduce(x) == SIZE).all()
                assert (comm.alltoall(x) == 1).all()
                assert (comm.bcast(x, root=count % SIZE) == 1).all()
        except troupe.PeerLostError as error:
            controller.send((error.rank, time.monotonic()))
        membership.leave(10)


def hire():
    near, far = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=serve, args=[far], daemon=True)
    process.start()
    far.close()
    return process, near


def main():
    chance = random.Random(1)
    members = [hire() for _ in range(SIZE)]
    slowest = 0
    for _ in range(int(sys.argv[1])):
        news = chance.choice([1, 3000, 200_001])
        while news:
            for _, pipe in members:
                pipe.send(news)
            news = [card for _, pipe in members if (card := pipe.recv())]
        time.sleep(chance.choice([0, 0.003, 0.05]) * chance.random())
        victim = chance.randrange(SIZE)
        doomed = members.pop(victim)[0]
        # A member that is held up finds the death and the others' news of it all at once.
        late = [process.pid for process, _ in members if chance.random() < 0.5]
        for process in late:
            os.kill(process, signal.SIGSTOP)
        doomed.kill()
        time.sleep(0.02 if late else 0)
        for process in late:
            os.kill(process, signal.SIGCONT)
        death = time.monotonic()
        for _, pipe in members:
            rank, moment = pipe.recv()
            assert rank == victim
            slowest = max(slowest, moment - death)
        members.insert(victim, hire())
    print(f"{slowest:.3f} s")


if __name__ == "__main__":
    main()
